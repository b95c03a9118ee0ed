"""Sweeps: the variations that every op should meet, whatever it computes.

Each sweep takes an entry's base case and names ways to change it. An op's case file says `sweep: all`
and gets them, paired with each of its dtypes and options.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kconform.contract.distributions import DISTRIBUTIONS, distribution
from kconform.contract.fields import Scalar
from kconform.contract.inputs import footprint, operands
from kconform.contract.layouts import LAYOUTS, UPSTREAM, applies
from kconform.contract.op import CaseSettings, Op
from kconform.suite.pairwise import pairwise_rows
from kconform.suite.sizes import Sizes, resized

EVERY_OPERAND = "all"

# On and off vector widths and tiles.
_ODD_SIZES = (3, 8, 17, 36, 64, 127)
# One in each range between the sizes at which kernels change path, odd and aligned by turns.
_LONG_SIZES = (256, 385, 777, 1160, 2051, 6144, 12289, 33000, 70001)
# Tile counts that those leave out: 3 and 8 of 256.
_BETWEEN_LONG_SIZES = (640, 2048)
_LONG_IN_PAIRS = 4104
_ONE_PAST_TILES = 4097
# Several tiles each, for two axes at once.
_TWO_LONG_SIZES = (261, 328)
# What the padding of a part-filled vector could outweigh, or be mistaken for.
_ODD_VALUES = ("negative", "tiny", "zero_rows")
# Just past one or two tiles, for several axes at once.
_TILED_SIZES = (70, 136, 33)
# The elements that a swept case aims for, and how far beyond that it may go before it is left out.
_BUDGET = {"smoke": 1 << 16, "standard": 1 << 17, "full": 1 << 22}
_OVERDRAFT = 10
# An axis of 1 hides a wrong stride, so the other axes stay at 2 up to this overdraft.
_PLURAL_OVERDRAFT = 3


@dataclass(frozen=True)
class Variation:
    """What a sweep changes in the base case."""

    sizes: Sizes | None = None
    values: str | None = None
    layouts: Mapping[str, str] = field(default_factory=dict)
    backward: bool | None = None
    after: Mapping[str, Scalar] | None = None
    dtype: str | None = None
    """A sweep that sets it chooses whole cases, with their `params`."""
    params: Mapping[str, Scalar] = field(default_factory=dict)


@dataclass(frozen=True)
class Base:
    op: Op
    sizes: Sizes
    params: Mapping[str, Sequence[Scalar]]
    level: str
    dtypes: Sequence[str] = ()
    values: Sequence[str] = ()

    def axes(self, sizes: Sizes, choice: int = -1) -> CaseSettings:
        return CaseSettings(
            {**sizes, **{name: values[choice] for name, values in self.params.items()}}, "float32"
        )

    def with_sizes(self, changes: Mapping[str, int], keep: Sequence[str] | None = None) -> Sizes | None:
        """The base's sizes with those changes. Other axes than `keep` shrink until the case is cheap."""
        if any(size > self.op.shapes[name].longest for name, size in changes.items()):
            return None
        kept = {name: changes[name] for name in (changes if keep is None else keep)}
        sizes = resized(self.op, self.sizes, changes)
        stuck = set(kept)
        while sizes and (cost := footprint(self.op, self.axes(sizes))) > _BUDGET[self.level]:
            least = 2 if cost <= _PLURAL_OVERDRAFT * _BUDGET[self.level] else 1
            shrinkable = [name for name, size in sizes.items() if size > least and name not in stuck]
            if not shrinkable:
                return sizes if cost <= _OVERDRAFT * _BUDGET[self.level] else None
            name = max(shrinkable, key=sizes.__getitem__)
            smaller = resized(self.op, sizes, {**kept, name: self._halved(name, sizes[name])})
            if smaller and footprint(self.op, self.axes(smaller)) < cost:
                sizes = smaller
            else:
                stuck.add(name)
        return sizes

    def _halved(self, name: str, size: int) -> int:
        # A width that was aligned stays so, since many kernels take no other.
        if self.op.shapes[name].minimum and size % 8 == 0:
            return max(8, size // 16 * 8)
        return (size + 1) // 2


def _each_axis(base: Base, sizes: Callable[[str], Sequence[int]]) -> Iterator[Variation]:
    for name in base.sizes:
        for size in sizes(name):
            if changed := base.with_sizes({name: size}):
                yield Variation(changed)


def _edges(base: Base) -> Iterator[Variation]:
    yield from _each_axis(base, lambda name: (0, 1, 2))
    if least := base.with_sizes({name: max(1, size.minimum) for name, size in base.op.shapes.items()}):
        yield Variation(least)


def _odd(base: Base) -> Iterator[Variation]:
    return _each_axis(base, lambda name: (*_ODD_SIZES, *base.op.shapes[name].common))


def _long(base: Base) -> Iterator[Variation]:
    return _each_axis(base, lambda name: _LONG_SIZES)


def _equal(base: Base) -> Iterator[Variation]:
    """Equal sizes fool a kernel that guesses which axis is which."""
    groups = [*itertools.combinations(base.sizes, 2), tuple(base.sizes)]
    for names in groups:
        size = 8 if len(names) > 2 else max(base.sizes[name] for name in names)
        if sizes := base.with_sizes(dict.fromkeys(names, size)):
            yield Variation(sizes)


def _values(base: Base) -> Iterator[Variation]:
    for name in DISTRIBUTIONS:
        if base.op.differentiable or not distribution(name, "float32").upstream_exponent:
            yield Variation(values=name)


def single_layouts(base: Base, layouts: Sequence[str]) -> Iterator[Variation]:
    """Each operand on its own, and the upstream gradient, in each layout that it can take."""
    present = operands(base.op, base.axes(base.sizes, 0)) | operands(base.op, base.axes(base.sizes))
    for layout in layouts:
        if layout == "contiguous":
            yield Variation()
            continue
        for name, operand in present.items():
            if applies(layout, operand.shape):
                yield Variation(layouts={name: layout})
        if base.op.differentiable:
            yield Variation(layouts={UPSTREAM: layout})


def _layouts(base: Base) -> Iterator[Variation]:
    yield from single_layouts(base, LAYOUTS)
    # Some kernels take a strided path only when all operands agree.
    for layout in ("transposed", "permuted", "padded"):
        yield Variation(layouts={EVERY_OPERAND: layout})


def _calls(base: Base) -> Iterator[Variation]:
    """State that outlives a call, and the path that runs when no gradient is wanted."""
    yield Variation(after={})
    for name, values in base.params.items():
        for value in values[:2] if len(values) > 1 else ():
            yield Variation(after={name: value})
    if base.op.differentiable:
        yield Variation(backward=False)
        yield Variation(backward=False, after={})


def _mixed(base: Base) -> Iterator[Variation]:
    """Sizes, values, layouts and calls in pairs with each other.

    New variations go last: the earlier ones then keep their cases, whose ids users have stored.
    """
    names = list(base.sizes)
    choices = [
        (1, base.sizes[name], min(tiled, base.op.shapes[name].longest))
        for name, tiled in zip(names, itertools.cycle(_TILED_SIZES))
    ]
    values = ("normal", "small", "large")
    layouts = ("contiguous", "transposed", "padded", "offset")
    for *picks, value, layout in pairwise_rows([*map(len, choices), len(values), len(layouts)], bool):
        changes = {name: sizes[pick] for name, sizes, pick in zip(names, choices, picks, strict=True)}
        if sizes := base.with_sizes(changes, keep=()):
            yield Variation(sizes, values[value], {EVERY_OPERAND: layouts[layout]})
    for name in names:
        if sizes := base.with_sizes({name: min(_LONG_IN_PAIRS, base.op.shapes[name].longest)}):
            yield Variation(sizes, "large", {EVERY_OPERAND: "padded"})
            yield Variation(sizes, "offset")
        # One past a whole number of tiles, whatever their size.
        if sizes := base.with_sizes({name: _ONE_PAST_TILES}):
            yield Variation(sizes, "heavy_end")
    for pair in itertools.combinations(names, 2):
        if sizes := base.with_sizes(dict(zip(pair, _TWO_LONG_SIZES, strict=True))):
            yield Variation(sizes)
    if odd := base.with_sizes({name: size | 1 for name, size in base.sizes.items()}, keep=()):
        yield from (Variation(odd, value) for value in _ODD_VALUES)
    yield Variation(layouts={EVERY_OPERAND: "padded"}, after={})
    yield from _each_axis(base, lambda name: _BETWEEN_LONG_SIZES)


SWEEPS: dict[str, Callable[[Base], Iterator[Variation]]] = {
    "edges": _edges,
    "odd": _odd,
    "long": _long,
    "equal": _equal,
    "values": _values,
    "layouts": _layouts,
    "calls": _calls,
    "mixed": _mixed,
}
