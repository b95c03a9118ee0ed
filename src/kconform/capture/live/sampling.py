"""Which calls are judged. It counts and never times, so that each run of a script judges the same ones."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

LARGE, SMALL = 1 << 22, 1 << 14
"""The elements that a judged call may have before its slices are sampled."""
# Each op's first calls are all judged: this many, or fewer if they are large.
_FIRST_CALLS = 64
# Within a class, the first call of this many exact shapes is judged, and that of the first few at length.
_SHAPES, _LARGE_SHAPES = 64, 4
# So is the first call of this many modules. Any further module counts only where it is new to the op.
_MODULES = 16
# After that, the gap to the next judged call is this share of the calls so far.
_CLASS_GAP, _OP_GAP = 1 / 2, 1 / 16
_LONGEST_GAP = 1000
_MOST_REMEMBERED = 100_000


def signature(values: Iterable[Any]) -> tuple[Any, ...]:
    """All that a kernel could choose its path by."""
    return tuple(
        [
            (each.shape, each.stride(), each.dtype, each.device, each.layout, each.storage_offset() % 8 == 0)
            if isinstance(each, torch.Tensor)
            else signature(each)
            if isinstance(each, (list, tuple))
            else each
            for each in values
        ]
    )


def _class_of(part: Any) -> Any:
    """Sizes count by their power of two, and strides by whether the last is 1."""
    if type(part) is not tuple:
        is_number = type(part) in (float, complex) or (type(part) is int and abs(part) > 4)
        return type(part) if is_number else part
    if part and isinstance(part[0], torch.Size):
        shape, strides, dtype, device, *_ = part
        return tuple(size.bit_length() for size in shape), strides[-1:] == (1,), dtype, device
    return tuple(map(_class_of, part))


def _is_ordinary(part: Any) -> bool:
    if isinstance(part, torch.device):
        return part.type == "cpu"
    if isinstance(part, torch.dtype):
        return not part.is_complex
    return type(part) is not tuple or all(map(_is_ordinary, part))


@dataclass
class ShapeClass:
    is_ordinary: bool
    """All its tensors are real and on the CPU."""
    calls: int = 0
    due: int = 0
    shapes: int = 0
    modules: set[str] = field(default_factory=set)


class Sampler:
    """For the calls of one op."""

    def __init__(self, name: str) -> None:
        # The gaps vary, so that they never fall in step with a model's layers.
        self._chance = random.Random(name)
        self._classes: dict[Hashable, ShapeClass] = {}
        self._class_by_signature: dict[Hashable, ShapeClass] = {}
        self._modules: set[str] = set()
        self._calls = self._due = 0
        self._allowance = LARGE

    def choose(self, exact: tuple[Any, ...], module: str) -> tuple[int, bool]:
        """The elements that may be judged of this call, or 0. Also whether it is its class's first."""
        self._calls += 1
        budget = 0
        if (kind := self._class_by_signature.get(exact)) is None:
            kind = self._remember(exact)
            budget = LARGE if kind.shapes <= _LARGE_SHAPES else SMALL if kind.shapes <= _SHAPES else 0
        kind.calls += 1
        if self._allowance > 0:
            budget = max(budget, SMALL, self._allowance)
        elif self._is_new(module, kind) or kind.calls >= kind.due or self._calls >= self._due:
            budget = budget or SMALL
        if budget:
            kind.modules.add(module)
            self._modules.add(module)
            kind.due = kind.calls + self._gap(kind.calls * _CLASS_GAP)
            self._due = self._calls + self._gap(self._calls * _OP_GAP)
        return budget, kind.calls == 1

    def passes_over(self, exact: tuple[Any, ...], module: str) -> bool:
        """Counts the call if `choose` would give 0 for it, and its class is an ordinary one."""
        kind = self._class_by_signature.get(exact)
        if kind is None or self._allowance > 0 or not kind.is_ordinary or self._is_new(module, kind):
            return False
        if kind.calls + 1 >= kind.due or self._calls + 1 >= self._due:
            return False
        kind.calls += 1
        self._calls += 1
        return True

    def charge(self, elements: int) -> None:
        self._allowance -= max(elements, LARGE // _FIRST_CALLS)

    def _is_new(self, module: str, kind: ShapeClass) -> bool:
        return module not in (kind.modules if len(kind.modules) < _MODULES else self._modules)

    def _gap(self, mean: float) -> int:
        return 1 + int(min(mean, _LONGEST_GAP) * (0.5 + self._chance.random()))

    def _remember(self, exact: tuple[Any, ...]) -> ShapeClass:
        if len(self._class_by_signature) >= _MOST_REMEMBERED:
            self._class_by_signature.clear()
        kind = self._classes.setdefault(_class_of(exact), ShapeClass(_is_ordinary(exact)))
        self._class_by_signature[exact] = kind
        kind.shapes += 1
        return kind
