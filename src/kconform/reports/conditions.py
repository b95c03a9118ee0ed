"""Simple things that can be said of a case, each with the set of cases that it is true of.

A set of cases is an int, with one bit for each row, so that trying a combination costs one `&`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Any, NamedTuple

from kconform.reports.rows import CaseSummary, Row, spelt
from kconform.text import listed

_MULTIPLES = (256, 128, 64, 32, 16, 8, 4, 2)
_COMPARISONS = {"≠": "!=", "=": "=="}
_FEW_VALUES = 6
_MOST_PAIRS = 20_000
_MOST_VALUES = 48
"""An axis with more values than this is sampled for thresholds, and not tried for equality."""


class Condition(NamedTuple):
    axis: str
    phrase: str
    where: object
    """The same as a value for `axis` in a known failure's `where`; None if it has no such form."""
    cases: int


def as_set(truths: Iterable[object]) -> int:
    return int("".join("1" if truth else "0" for truth in truths)[::-1] or "0", 2)


def members(cases: int, rows: Sequence[Row]) -> list[Row]:
    return [row for row, bit in zip(rows, bin(cases)[:1:-1], strict=False) if bit == "1"]


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def conditions(rows: Sequence[Row], cases: Mapping[str, CaseSummary]) -> list[Condition]:
    """Those that tell some of the rows from others, plainest first."""
    everything = (1 << len(rows)) - 1
    specs = [cases[row.case] for row in rows]
    basics = _axes({"dtype": row.dtype, "values": spec.values} for row, spec in zip(rows, specs, strict=True))
    sizes = _axes(spec.shapes for spec in specs)
    params = _axes(spec.params for spec in specs)
    layouts = _axes(spec.layouts for spec in specs)

    found: list[Condition] = []
    for axis, values in basics.items():
        found += _choices(axis, {value: held for value, held in values.items() if value}, " ")
    for axis, values in (*params.items(), *sizes.items()):
        found += _choices(axis, values, " = ", complements=not _numbers(values))
        chosen = [value for value in values if value != "none"]
        given = _union(values[value] for value in chosen)
        where = "!= none" if given | values.get("none", 0) == everything else chosen
        found.append(Condition(axis, f"{axis} set", where, given))
        found.append(Condition(axis, f"{axis} not set", None, everything ^ given))
        found += _ranges(axis, _numbers(values), everything)
    found += _layouts(layouts, everything)
    for axis, values in _axes(spec.extras for spec in specs).items():
        found.append(Condition(axis, f"{axis} set", None, _union(values.values())))
    found.append(
        Condition("size", "a size of 0", None, _union(values.get(0, 0) for values in sizes.values()))
    )
    numbers = {axis: _numbers(values) for axis, values in sizes.items()}
    found += _relations(
        {axis: values for axis, values in numbers.items() if _union(values.values()) == everything}
    )

    # In a `where`, an option hides its namesakes: a case's own field, and an operand that is contiguous.
    found = [
        c._replace(where=None) if c.axis in params and (c.axis in basics or c.where == "contiguous") else c
        for c in found
    ]
    return [condition for condition in found if condition.cases not in (0, everything)]


def _axes(mappings: Iterable[Mapping[str, Any]]) -> dict[str, dict[Any, int]]:
    axes: defaultdict[str, defaultdict[Any, int]] = defaultdict(lambda: defaultdict(int))
    for position, values in enumerate(mappings):
        bit = 1 << position
        for axis, value in values.items():
            axes[axis][value] |= bit
    return dict(axes)


def _numbers(values: Mapping[Any, int]) -> dict[Any, int]:
    return dict(sorted((value, held) for value, held in values.items() if type(value) in (int, float)))


def _choices(
    axis: str, values: Mapping[Any, int], joint: str, complements: bool = True
) -> Iterator[Condition]:
    if len(values) > _MOST_VALUES:
        return
    for value, held in values.items():
        yield Condition(axis, f"{axis}{joint}{spelt(value)}", value, held)
    if not complements:
        return
    for pair in combinations(values, 2) if len(values) <= 2 * _FEW_VALUES else ():
        phrase = f"{axis}{joint}{listed([spelt(value) for value in pair], 'or')}"
        yield Condition(axis, phrase, list(pair), values[pair[0]] | values[pair[1]])
    for value in values if len(values) > 3 else ():
        others = [other for other in values if other != value]
        yield Condition(
            axis, f"{axis} other than {spelt(value)}", others, _union(map(values.__getitem__, others))
        )


def _ranges(axis: str, values: Mapping[Any, int], everything: int) -> Iterator[Condition]:
    def condition(phrase: str, where: str | None, test: Callable[[Any], object]) -> Condition:
        return Condition(
            axis, f"{axis} {phrase}", where, _union(values[value] for value in values if test(value))
        )

    for bound in list(values)[:: len(values) // _MOST_VALUES + 1]:
        yield condition(f"> {bound}", f"> {bound}", float(bound).__lt__)
        yield condition(f"< {bound}", f"< {bound}", float(bound).__gt__)
    if all(isinstance(value, int) for value in values):
        for step in (step for step in _MULTIPLES if any(value and not value % step for value in values)):
            uneven = condition(
                "odd" if step == 2 else f"not a multiple of {step}", f"% {step} != 0", step.__rmod__
            )
            yield uneven
            even = _union(values.values()) ^ uneven.cases
            yield Condition(axis, f"{axis} a multiple of {step}", f"% {step} == 0", even)
        yield condition("not a power of 2", None, lambda value: value.bit_count() != 1)
    for value in values if len(values) <= _FEW_VALUES and _union(values.values()) == everything else ():
        yield Condition(axis, f"{axis} ≠ {value}", f"!= {value}", everything ^ values[value])


def _layouts(layouts: Mapping[str, Mapping[Any, int]], everything: int) -> Iterator[Condition]:
    by_layout: defaultdict[str, int] = defaultdict(int)
    for operand, values in layouts.items():
        yield from _choices(operand, values, " ", complements=False)
        strided = _union(values.values())
        yield Condition(operand, f"{operand} not contiguous", list(values), strided)
        yield Condition(operand, f"{operand} contiguous", "contiguous", everything ^ strided)
        for layout, held in values.items():
            by_layout[layout] |= held
    for layout, held in by_layout.items():
        yield Condition("layout", f"some operand {layout}", None, held)
    yield Condition("layout", "some operand not contiguous", None, _union(by_layout.values()))


def _relations(sizes: Mapping[str, Mapping[Any, int]]) -> Iterator[Condition]:
    """Between sizes of one kind: their names share a word, or they are equal in many cases."""
    for (left, lefts), (right, rights) in combinations(list(sizes.items())[:16], 2):
        both = _union(lefts.values()) & _union(rights.values())
        same = _union(held & rights.get(value, 0) for value, held in lefts.items())
        akin = set(left.split("_")) & set(right.split("_")) or same.bit_count() * 5 >= both.bit_count()
        if not akin or len(lefts) * len(rights) > _MOST_PAIRS:
            continue
        more = _union(lefts[a] & rights[b] for a in lefts for b in rights if a > b)
        for sign, held in (("≠", both ^ same), ("=", same), (">", more), ("<", both ^ same ^ more)):
            where = f"{_COMPARISONS.get(sign, sign)} {right}"
            yield Condition(left, f"{left} {sign} {right}", where, held)
