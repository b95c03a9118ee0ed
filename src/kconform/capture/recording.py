"""Copying a call's inputs before it runs, and its results after."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kconform.backend import Kernel, Unsupported
from kconform.capture.axes import Axes, Labels, axes_of
from kconform.capture.call import Call, Recorded
from kconform.capture.invocation import Invocation, encoded
from kconform.capture.memory import copied, is_plain
from kconform.capture.picks import Labelled, fitting, lengths_of, most_slices, picked
from kconform.capture.schema import RESULT, Named, Schema, argument_of, schema_named, tensors_in

TOO_LARGE = "even a sample of it is beyond the memory budget; see --memory"
NOT_DENSE = "it has a sparse, nested or quantised tensor, or one of a subclass"
_ALIGNMENT = 64


def device_of(tensors: Iterable[Tensor], otherwise: object = "cpu") -> str:
    return str(next((each.device for each in tensors if not each.is_cpu), otherwise))


class Recording:
    """`schema` is None for an op of a suite."""

    def __init__(
        self, function: str, op: str, named: Named, axes: Axes, schema: Schema | None = None
    ) -> None:
        self._named, self._axes, self._schema = named, axes, schema
        self._live = dict(tensors_in(named))
        if not all(map(is_plain, self._live.values())):
            raise Unsupported(NOT_DENSE)
        self._outs = schema.outs if schema else ()
        self.call = call = Call(function, op, {name: encoded(each, name) for name, each in named.items()})
        call.device = device_of(self._live.values(), named.get("device") or "cpu")
        call.default_dtype = str(torch.get_default_dtype()).removeprefix("torch.")
        call.threads = torch.get_num_threads()
        shapes = [
            (tuple(each.shape), axes.labels(key, each.dim()))
            for key, each in self._live.items()
            if argument_of(key) not in self._outs
        ]
        if schema and isinstance(named.get("size"), list):
            shapes = [(tuple(named["size"]), axes.labels(RESULT, len(named["size"])))]
        self._lengths = lengths_of(shapes)
        self._shapes = [(shape, fitting(shape, labels, self._lengths)) for shape, labels in shapes]
        call.tensors = {key: self._described(key, each) for key, each in self._live.items()}

    def sample(self, budget: int, most: int, seed: int) -> int:
        """Picks slices for about `budget` elements, and gives the count. Raises Unsupported beyond `most`."""
        lengths, self._most = self._lengths, most
        made: list[Labelled] = [((*lengths.values(), self._axes.scratch), (*lengths, None))]
        count, elements = most_slices((*self._shapes, *(() if self._axes.per_list else made)), budget)
        if elements > most:
            raise Unsupported(TOO_LARGE)
        self.call.picks = {
            label: picked(length, count, seed * 64 + at)
            for at, (label, length) in enumerate(lengths.items())
            if length > count
        }
        return elements

    def keep(self, picks: Mapping[str, list[int]]) -> None:
        self.call.picks, self._most = dict(picks), 1 << 62

    def copy_inputs(self) -> None:
        unread = self._schema.unread if self._schema else ()
        for key, each in self.call.tensors.items():
            if argument_of(key) not in unread:
                each.bits = copied(self._live[key], each.labels, self.call.picks)

    def copies(self, tensors: Mapping[str, Tensor]) -> dict[str, Recorded]:
        """Of results, or of gradients of theirs."""
        if not all(map(is_plain, tensors.values())):
            raise Unsupported(NOT_DENSE)
        made = {key: self._described(key, each) for key, each in tensors.items()}
        if sum(math.prod(each.kept_shape(self.call.picks)) for each in made.values()) > self._most:
            raise Unsupported(TOO_LARGE)
        for key, each in made.items():
            each.bits = copied(tensors[key], each.labels, self.call.picks)
        return made

    def finish(self, results: Mapping[str, Tensor]) -> Call:
        self.call.results = self.copies(results)
        # A vendor's function may overwrite its inputs.
        if self._schema and self.call.function == self.call.op and not self.call.is_repeat:
            self.call.changed = self._changed(self._schema.written(self._named))
        self._live, self._named = {}, {}
        return self.call

    def _changed(self, written: Collection[str]) -> list[str]:
        targets = {_storage(each) for key, each in self._live.items() if argument_of(key) in written}
        return [
            key
            for key, each in self.call.tensors.items()
            if each.bits is not None
            and not (targets and _storage(self._live[key]) in targets)
            and not np.array_equal(each.bits, copied(self._live[key], each.labels, self.call.picks))
        ]

    def _described(self, key: str, tensor: Tensor) -> Recorded:
        shape = tuple(tensor.shape)
        offset = int(tensor.storage_offset()) % _ALIGNMENT
        on_host = tensor.is_cpu and self.call.device != "cpu"
        dtype = str(tensor.dtype).removeprefix("torch.")
        return Recorded(dtype, shape, tensor.stride(), offset, on_host, self._labels(key, shape))

    def _labels(self, key: str, shape: tuple[int, ...]) -> Labels:
        name = argument_of(key)
        if name in self._outs or (name not in self._named and self._schema):
            key = RESULT + key[len(name) :]
        return fitting(shape, self._axes.labels(key, len(shape)), self._lengths)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def aten_recording(schema: Schema, named: Named, function: str = "") -> Recording:
    return Recording(function or schema.name, schema.name, named, axes_of(schema, named), schema)


def made_again(call: Call, device: str, kernel: Kernel | None = None) -> Call:
    """The call at its full size on that device, recorded as it was before."""
    invocation = Invocation(call.described(), device)
    if call.is_aten:
        recording = aten_recording(schema_named(call.op), invocation.arguments, call.function)
    else:
        labels = {key: each.labels for key, each in (call.tensors | call.results).items()}
        axes = Axes(lambda name, ndim: "".join(each or "." for each in labels[name]).ljust(ndim, ".")[:ndim])
        recording = Recording(call.function, call.op, invocation.arguments, axes)
    recording.keep(call.picks)
    recording.copy_inputs()
    again = recording.finish(invocation.run(kernel))
    return replace(again, upstream=call.upstream if again.wanted else {}, reduced=call.reduced)
