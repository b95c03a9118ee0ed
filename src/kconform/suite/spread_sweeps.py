"""Sweeps that choose whole cases, dtype and options included, and so cover more than pairs at a fixed cost.

Users store these cases' ids, so the choices must never change. They use only `Random.random`, which is the
same in every Python.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from kconform.contract.distributions import suits_any_case
from kconform.contract.fields import Scalar
from kconform.contract.inputs import operands
from kconform.contract.layouts import EXPANDED, UPSTREAM
from kconform.contract.op import CaseSettings
from kconform.suite.sizes import Sizes, resized
from kconform.suite.sweeps import EVERY_OPERAND, Base, Variation
from kconform.suite.triples import Triples

Level = TypeVar("Level")

# One in each band between powers of two, off and on tiles by turns.
_BANDS = (27, 56, 99, 200, 385, 776, 1161, 3072, 6147, 12288, 24577, 49152, 70001)
_STRIDED = (
    *("transposed", "permuted", "stepped", "padded", "offset", "expanded"),
    *("channels_last", "channels_last_padded", "transposed_padded", "unit_strides_0", "expanded_last"),
)
# 1, within a vector, whole vectors, past a tile, and several tiles off and on their edges.
_CLASSES = ((1,), (2, 3, 5), (4, 8, 16), (17, 33, 36), (32, 64, 128), (129, 300, 520), (256, 768, 2048))
_TUNED_WIDTHS, _TUNED_ROWS = (64, 128, 128, 256), (1, 2, 2, 3, 4, 4, 8, 16, 32, 64)
# A smaller base size is a count, as of heads.
_LEAST_WIDTH, _WIDEST_TUNED = 8, 4096
_TRIPLES_CASES = {"smoke": 20, "standard": 120, "full": 1200}
_CANDIDATES = 3
_MOST_PRODUCT = 1 << 17
_TRIES = 12
# About how many options of a case are off their first value. Few kernels take many at once.
_OPTIONS_AT_ONCE = 3
# Most kernels lack the opt-in options, and decline every case that has one.
_OPT_IN_SHARE = 0.3


class _Chooser:
    def __init__(self, base: Base, seed: str) -> None:
        self.base, self.chance = base, random.Random(f"{base.op.name} {seed}").random
        # The 16-bit dtypes come first, so that they get the first two turns, whose options all differ.
        self.dtypes = sorted(base.dtypes, key=lambda dtype: not dtype.endswith("float16"))
        several = [name for name, values in base.params.items() if len(values) > 1]
        self.option_share = min(1.0, 1.5 * _OPTIONS_AT_ONCE / max(1, len(several)))

    def index(self, count: int) -> int:
        return int(self.chance() * count)

    def pick(self, levels: Sequence[Level]) -> Level:
        return levels[self.index(len(levels))]

    def options(self, turns: int) -> list[dict[str, Scalar]]:
        """In successive turns, an option that varies takes successive values."""
        starts = {
            name: self.index(len(values))
            for name, values in self.base.params.items()
            if self.chance() < self.option_share * (_OPT_IN_SHARE if name in self.base.op.opt_in else 1)
            or self.base.op.params[name].required
        }
        return [
            {
                name: values[(starts[name] + turn) % len(values) if name in starts else 0]
                for name, values in self.base.params.items()
            }
            for turn in range(turns)
        ]

    def case(
        self, changes: Mapping[str, int], dtype: str, params: Mapping[str, Scalar], kept: str = ""
    ) -> Variation | None:
        """None if the op refuses it. Of the changed sizes, all but `kept` may shrink."""
        base = replace(self.base, params={name: [value] for name, value in params.items()})

        def is_valid(sizes: Sizes | None) -> bool:
            return bool(sizes and not base.op.objection(CaseSettings({**sizes, **params}, dtype)))

        if not is_valid(resized(base.op, base.sizes, changes)):
            return None
        sizes = base.with_sizes(changes, keep=[kept] if kept else ())
        return Variation(sizes, dtype=dtype, params=params) if is_valid(sizes) else None

    def valid(
        self,
        changes: Mapping[str, int],
        dtype: str,
        params: Mapping[str, Scalar],
        kept: str = "",
        fixed: Mapping[str, Scalar] | None = None,
    ) -> Variation | None:
        """With other options, and then other dtypes, if the op refuses these."""
        for attempt in range(_TRIES):
            if found := self.case(changes, dtype, {**params, **(fixed or {})}, kept):
                return found
            params = self.options(1)[0]
            dtype = dtype if attempt < _TRIES // 2 else self.pick(self.dtypes)
        return None

    def operands(self, case: Variation) -> list[str]:
        assert case.sizes and case.dtype
        names = operands(self.base.op, CaseSettings({**case.sizes, **case.params}, case.dtype))
        return [*names, *[UPSTREAM] * bool(self.base.op.differentiable)]


def _groups_of_ones(base: Base) -> list[list[str]]:
    """Each axis alone, and all the rows together, as for one token."""
    axes = [name for name, size in base.op.shapes.items() if _may_be_one(base, name)]
    rows = [name for name in axes if base.op.shapes[name].minimum == 0]
    return [[name] for name in axes] + [rows] * (1 < len(rows) < len(base.sizes))


def _may_be_one(base: Base, name: str) -> bool:
    size = base.op.shapes[name]
    return size.minimum <= 1 == size.multiple and base.sizes[name] != 1


def _ones_with_bands(choose: _Chooser) -> Iterator[Variation | None]:
    base = choose.base
    groups = _groups_of_ones(base)
    for long in (name for name, size in base.sizes.items() if size != 1):
        others = [group for each in groups if (group := [name for name in each if name != long])]
        rows = [name for group in others for name in group if base.op.shapes[name].minimum == 0]
        widths = [name for group in others for name in group if name not in rows]
        for size in (each for each in _BANDS if others and each <= base.op.shapes[long].longest):
            halves: list[list[str]] = [[], []]
            for at, name in enumerate(widths, choose.index(2)):
                halves[at % 2].append(name)
            # One row in both 16-bit dtypes, since that is decoding. Each width is 1 in one of the turns.
            turns = [rows, rows + halves[0], [name for name in rows if choose.chance() < 0.5] + halves[1]]
            dtypes = [*choose.dtypes[:2], choose.pick(choose.dtypes[2:] or choose.dtypes)]
            for ones, dtype, params in zip(turns, dtypes, choose.options(3), strict=False):
                yield choose.valid({**dict.fromkeys(ones or widths, 1), long: size}, dtype, params, long)


def _ones_with_layouts(choose: _Chooser) -> Iterator[Variation | None]:
    for group in _groups_of_ones(choose.base):
        for layout in _STRIDED:
            # Some strided paths need all operands to agree, and others need the rest to be dense.
            for turn, params in enumerate(choose.options(2)):
                if case := choose.valid(dict.fromkeys(group, 1), choose.pick(choose.dtypes), params):
                    alone = turn or layout in EXPANDED
                    operand = choose.pick(choose.operands(case)) if alone else EVERY_OPERAND
                    yield replace(case, layouts={operand: layout})


def _ones_with_options(choose: _Chooser) -> Iterator[Variation | None]:
    for group in _groups_of_ones(choose.base):
        met: set[tuple[str, Scalar]] = set()
        for name, values in choose.base.params.items():
            for value in values if len(values) > 1 else ():
                if (name, value) not in met:
                    ones, dtype = dict.fromkeys(group, 1), choose.pick(choose.dtypes)
                    case = choose.valid(ones, dtype, choose.options(1)[0], fixed={name: value})
                    met.update(case.params.items() if case else ())
                    yield case


def _ones(base: Base) -> Iterator[Variation]:
    """Kernels have vector paths for a size of 1, so each such size meets every band, layout and option."""
    choose = _Chooser(base, "ones")
    for part in (_ones_with_bands, _ones_with_layouts, _ones_with_options):
        yield from filter(None, part(choose))


def _triples(base: Base) -> Iterator[Variation]:
    """Each case is the one of a few drawn that has the most new triples of features."""
    choose = _Chooser(base, "triples")
    axes = [name for name, size in base.sizes.items() if size != 1]
    layouts = ["contiguous"] * 4 + list(_STRIDED)
    levels: list[Sequence[object]] = [choose.dtypes, base.values, layouts, *[_CLASSES] * len(axes)]
    triples = Triples([*map(len, levels), *map(len, base.params.values())])

    def candidate() -> tuple[list[int], dict[str, Scalar]]:
        (params,) = choose.options(1)
        options = [list(base.params[name]).index(value) for name, value in params.items()]
        row = [choose.index(len(each)) for each in levels]
        # Here, where it is cheap, and not by shrinking the case.
        while math.prod(_CLASSES[at][1 % len(_CLASSES[at])] for at in row[3:]) > _MOST_PRODUCT:
            row[3 + choose.index(len(axes))] //= 2
        return [*row, *options], params

    made = 0
    for _ in range(_TRIES * _TRIPLES_CASES[base.level]):
        row, params = max((candidate() for _ in range(_CANDIDATES)), key=lambda each: triples.gain(each[0]))
        sizes = {
            name: min(choose.pick(_CLASSES[at]), base.op.shapes[name].longest)
            for name, at in zip(axes, row[3:], strict=False)
        }
        if case := choose.case(sizes, choose.dtypes[row[0]], params):
            triples.cover(row)
            layout = layouts[row[2]]
            alone = layout in EXPANDED or (layout != "contiguous" and choose.chance() < 0.5)
            operand = choose.pick(choose.operands(case)) if alone else EVERY_OPERAND
            if suits_any_case(base.values[row[1]], choose.dtypes[row[0]]):
                yield replace(case, values=base.values[row[1]], layouts={operand: layout})
            if (made := made + 1) == _TRIPLES_CASES[base.level]:
                return


def _tuned_sizes(choose: _Chooser) -> tuple[Sizes, str]:
    """With the axis that must not shrink."""
    base, sizes = choose.base, {}
    axes = {name: base.op.shapes[name] for name, size in base.sizes.items() if size != 1}
    widths = [name for name, axis in axes.items() if axis.minimum and base.sizes[name] >= _LEAST_WIDTH]
    for name, axis in axes.items():
        usual = _TUNED_WIDTHS if name in widths else [base.sizes[name]] * 3 if axis.minimum else _TUNED_ROWS
        common = [each for each in axis.common if each <= _WIDEST_TUNED and (axis.minimum or each <= 16)]
        sizes[name] = min(choose.pick(common if common and choose.chance() < 0.4 else usual), axis.longest)
    return sizes, choose.pick(widths) if widths else ""


def _fast_paths(base: Base) -> Iterator[Variation]:
    """Tuned kernels take only the widths that models have. So those meet every layout and option."""
    choose = _Chooser(base, "fast_paths")
    aims: list[tuple[str, dict[str, Scalar]]] = [(layout, {}) for layout in _STRIDED]
    aims += [("contiguous", {name: value}) for name, values in base.params.items() for value in values[1:]]
    aims += [("contiguous", {})] * 4
    plain = {name: values[0] for name, values in base.params.items()}
    for (layout, fixed), dtype in itertools.product(aims, choose.dtypes[:3]):
        for _ in range(_TRIES):
            sizes, kept = _tuned_sizes(choose)
            # A fast path takes few options.
            params = choose.options(1)[0] if choose.chance() < 0.4 else plain
            if case := choose.case(sizes, dtype, params | fixed, kept):
                operand = choose.pick(choose.operands(case)) if layout in EXPANDED else EVERY_OPERAND
                values = choose.pick(base.values) if choose.chance() < 0.3 else base.values[0]
                if suits_any_case(values, dtype):
                    yield replace(case, values=values, layouts={operand: layout})
                    break


SPREAD_SWEEPS: dict[str, Callable[[Base], Iterator[Variation]]] = {
    "ones": _ones,
    "triples": _triples,
    "fast_paths": _fast_paths,
}
"""`all` does not have them."""
