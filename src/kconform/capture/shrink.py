"""Making a saved call small. Its values stay real: it only loses slices."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from kconform.capture.call import Call, Recorded

# At its full size, a larger call is not tried.
_MOST_ELEMENTS = 1 << 24


def shrink(call: Call, fails: Callable[[Call], bool]) -> Iterator[Call]:
    """Ever smaller calls that fail."""
    if call.picks:
        kept = _changed(call, lambda each: _resized(each, each.kept_shape(call.picks)))
        starts = [replace(kept, picks={}), *([call.filled()] if call.elements <= _MOST_ELEMENTS else [])]
        if (start := next(filter(fails, starts), None)) is None:
            return
        yield (call := start)
    for label in _lengths(call):
        while smaller := next(filter(fails, _narrowings(call, label)), None):
            yield (call := smaller)
    dense = _changed(
        call, lambda each: replace(each, strides=_dense(each.shape, range(len(each.shape))), offset=0)
    )
    if _layouts(dense) != _layouts(call) and fails(dense):
        yield dense


def _layouts(call: Call) -> list[object]:
    return [(each.strides, each.offset) for each in call.tensors.values()]


def _lengths(call: Call) -> dict[str, int]:
    tensors = (*call.tensors.values(), *call.results.values())
    return {
        label: size for each in tensors for size, label in zip(each.shape, each.labels, strict=True) if label
    }


def _narrowings(call: Call, label: str) -> Iterator[Call]:
    """Halves first, for a fault in some values. Then the least length, for one that needs some length."""
    length = _lengths(call)[label]
    half = length // 2
    powers = (2**power + more for power in range(3, length.bit_length()) for more in (0, 1))
    spans = [(0, 1), (0, half), (half, length - half), *((0, each) for each in (*range(2, 8), *powers))]
    for start, count in dict.fromkeys(spans):
        if 0 < count < length:
            yield _narrowed(call, label, start, count)


def _narrowed(call: Call, label: str, start: int, count: int) -> Call:
    def narrow(tensor: Recorded) -> Recorded:
        part = tuple(slice(start, start + count) if each == label else slice(None) for each in tensor.labels)
        shape = [
            count if each == label else size for size, each in zip(tensor.shape, tensor.labels, strict=True)
        ]
        is_kept = tensor.bits is None or label not in tensor.labels
        return replace(_resized(tensor, shape), bits=tensor.bits if is_kept else tensor.bits[part])  # type: ignore[index]

    return _changed(call, narrow)


def _changed(call: Call, change: Callable[[Recorded], Recorded]) -> Call:
    tensors, upstream, results = (
        {key: change(each) for key, each in group.items()}
        for group in (call.tensors, call.upstream, call.results)
    )
    arguments = dict(call.arguments)
    if isinstance(arguments.get("size"), list) and any(any(each.labels) for each in results.values()):
        arguments["size"] = list(next(iter(results.values())).shape)
    return replace(call, arguments=arguments, tensors=tensors, upstream=upstream, results=results)


def _resized(tensor: Recorded, shape: list[int]) -> Recorded:
    """A dense tensor stays dense, with its axes in their order. Any other keeps its strides."""
    order = sorted(range(len(shape)), key=lambda axis: -tensor.strides[axis])
    spanned = zip(tensor.shape, tensor.strides, _dense(tensor.shape, order), strict=True)
    is_dense = all(size == 1 or step == dense for size, step, dense in spanned)
    return replace(
        tensor, shape=tuple(shape), strides=_dense(tuple(shape), order) if is_dense else tensor.strides
    )


def _dense(shape: tuple[int, ...], order: range | list[int]) -> tuple[int, ...]:
    later = {axis: order[at + 1 :] for at, axis in enumerate(order)}
    return tuple(math.prod(max(1, shape[each]) for each in later[axis]) for axis in range(len(shape)))
