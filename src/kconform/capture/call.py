"""One recorded call: its arguments, and copies of its tensors or of their sampled slices."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from kconform.capture.axes import Labels
from kconform.capture.memory import Bits, as_tensor
from kconform.capture.schema import ATEN
from kconform.contract.layouts import GRADIENT
from kconform.results.records import WatchedCall

Picks = Mapping[str, list[int]]
"""For each label whose axes were sampled, the slices that were kept."""


@dataclass
class Recorded:
    dtype: str
    shape: tuple[int, ...]
    """Of the live tensor. So are `strides` and `offset`, which counts from an aligned address."""
    strides: tuple[int, ...]
    offset: int
    on_host: bool
    """It was on the CPU in a call on a device."""
    labels: Labels
    bits: Bits | None = None
    """None for a tensor that the call only writes."""

    @property
    def torch_dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.dtype)
        return dtype

    def kept_shape(self, picks: Picks) -> list[int]:
        pairs = zip(self.shape, self.labels, strict=True)
        return [len(picks[label]) if label and label in picks else size for size, label in pairs]

    def tensor(self, picks: Picks) -> torch.Tensor:
        if self.bits is None:
            return torch.zeros(self.kept_shape(picks), dtype=self.torch_dtype)
        return as_tensor(self.bits, self.torch_dtype)

    def filled(self, picks: Picks) -> Recorded:
        """At its full size: the kept slices where they were, and copies of them in between."""
        bits = self.bits
        for axis, label in enumerate(self.labels):
            if bits is not None and label and label in picks:
                sources = np.arange(self.shape[axis]) % len(picks[label])
                sources[picks[label]] = range(len(picks[label]))
                bits = bits.take(sources, axis)
        return replace(self, bits=bits)


@dataclass
class Call:
    function: str
    """What the model called."""
    op: str = ""
    """What it must compute: an ATen overload, or an op of a suite."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """As JSON, with a key into `tensors` for each tensor."""
    tensors: dict[str, Recorded] = field(default_factory=dict)
    picks: dict[str, list[int]] = field(default_factory=dict)
    results: dict[str, Recorded] = field(default_factory=dict)
    upstream: dict[str, Recorded] = field(default_factory=dict)
    """In the backward of a bound function: the gradient that flowed into each result."""
    changed: list[str] = field(default_factory=list)
    """The inputs that it changed, though it may not."""
    inner: list[str] = field(default_factory=list)
    """The ops that it called in turn, where those are known."""
    device: str = "cpu"
    default_dtype: str = "float32"
    threads: int = 1
    reduced: tuple[str, ...] = ()
    """The reduced modes that its products were allowed."""
    refusal: str = ""
    """Why it cannot be judged."""
    is_first: bool = True
    """Of the op's calls with about these shapes."""
    is_repeat: bool = False
    """Calls like it were judged with more care, so it gets the quicker checks only."""
    context: WatchedCall = field(default_factory=WatchedCall)

    @property
    def is_aten(self) -> bool:
        return self.op.startswith(ATEN)

    @property
    def wanted(self) -> tuple[str, ...]:
        """The operands whose gradients it made."""
        return tuple(name.removeprefix(GRADIENT) for name in self.results if name.startswith(GRADIENT))

    @property
    def elements(self) -> int:
        """At its full size."""
        return sum(math.prod(each.shape) for each in (*self.tensors.values(), *self.results.values()))

    @property
    def dtype(self) -> str:
        """That of its float results, or else of its float inputs. Of several, the narrowest."""
        outputs = self.results if self.function == self.op else {}
        for group in (outputs, self.tensors):
            floats = [each for each in group.values() if "float" in each.dtype and "float8" not in each.dtype]
            if floats:
                return min(floats, key=lambda each: each.torch_dtype.itemsize).dtype
        return next((each.dtype for each in (*self.tensors.values(), *self.results.values())), "none")

    def values(self, group: Mapping[str, Recorded]) -> dict[str, torch.Tensor]:
        return {key: each.tensor(self.picks) for key, each in group.items()}

    def filled(self) -> Call:
        """The call at its full size, with all of it to be judged."""
        tensors, upstream = (
            {key: each.filled(self.picks) for key, each in group.items()}
            for group in (self.tensors, self.upstream)
        )
        return replace(self, tensors=tensors, upstream=upstream, picks={})

    def described(self) -> dict[str, Any]:
        """All that an `Invocation` needs."""
        whole = self.filled()

        def describe(each: Recorded) -> dict[str, Any]:
            values = None if each.bits is None else each.tensor({})
            layout = {"shape": list(each.shape), "strides": list(each.strides), "offset": each.offset}
            return {"dtype": each.torch_dtype, **layout, "on_host": each.on_host, "values": values}

        return {
            "op": self.op,
            "device": self.device,
            "default_dtype": getattr(torch, self.default_dtype),
            "arguments": self.arguments,
            "outputs": [name for name in self.results if not name.startswith(GRADIENT)],
            "wanted": list(self.wanted),
            "upstream": {key: describe(each) for key, each in whole.upstream.items()},
            "tensors": {key: describe(each) for key, each in whole.tensors.items()},
        }
