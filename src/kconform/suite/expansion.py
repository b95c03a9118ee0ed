"""From an entry to its cases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs, operands
from kconform.contract.layouts import EXPANDED, FAR, UPSTREAM, applies
from kconform.contract.op import Op
from kconform.contract.operands import Operand
from kconform.dtypes import DTYPES
from kconform.errors import InputError
from kconform.suite.entry import Entry
from kconform.suite.pairwise import Row, pairwise_rows
from kconform.suite.sizes import MAX_ELEMENTS, Sizes, broken_constraint, completed
from kconform.suite.spread_sweeps import SPREAD_SWEEPS
from kconform.suite.sweeps import EVERY_OPERAND, SWEEPS, Base, Variation, single_layouts

MAX_CASES = 1_000_000
# Covering pairs takes longer per case than multiplying does.
MAX_PAIRS = 200_000


def expand(
    entry: Entry, room: int = MAX_CASES, progress: Callable[[int], None] = lambda made: None
) -> list[Case]:
    """The entry's distinct cases. `room` is how many more the suite may hold."""
    cases: dict[str, Case] = {}
    for shapes in entry.shapes:
        for grid in _grids(entry, shapes):
            if len(cases) + (0 if entry.pairwise else math.prod(grid.lengths)) > room:
                raise too_many_cases(entry)
            for case in grid.cases(lambda: progress(len(cases))):
                cases.setdefault(case.id, case)
    if not cases:
        raise InputError("this entry has no case left: its exclusions or layouts rule out all", entry.place)
    for name in entry.layouts.keys() - {EVERY_OPERAND}:
        if entry.layouts[name] != ["contiguous"] and not any(name in case.layouts for case in cases.values()):
            raise InputError(f"layouts: {name} is not a tensor that can take that layout here", entry.place)
    return list(cases.values())


def least_cases(entry: Entry) -> int:
    """About how many cases the entry makes before exclusions, known without making them."""
    shared = [len(values) for values in _shared_axes(entry).values()]
    total = 0
    for shapes in entry.shapes:
        points = math.prod(map(len, shapes.values()))
        if entry.sweeps or entry.single_layouts:
            lengths = [*shared, next(_grids(entry, shapes)).variations]
        else:
            lengths, points = [*shared, *map(len, shapes.values())], 1
        total += points * math.prod(sorted(lengths)[-2:] if entry.pairwise else lengths)
        if total > MAX_CASES:
            break
    return total


def try_largest(entry: Entry) -> None:
    """Raises what the entry's largest sizes would raise, without the wait for all the cases before them."""
    for shapes in entry.shapes:
        largest = {name: [max(sizes)] for name, sizes in shapes.items()}
        _Grid(entry, largest, [Variation()]).first()


def too_many_cases(entry: Entry) -> InputError:
    cause = (
        f"with this entry the suite has more than the limit of {MAX_CASES:,} cases; try `expand: pairwise`"
    )
    return InputError(cause, entry.place)


def _shared_axes(entry: Entry) -> dict[tuple[str, str], Sequence[Any]]:
    # The dtype changes fastest, so that a fault in one dtype does not fill the start of a run.
    # Opt-in options come after it, since the rows that cover pairs depend on each axis's place.
    # A sweep that chooses whole cases goes through these lists by itself.
    taken = slice(1 if entry.is_spread else None)
    params = {("params", name): values[taken] for name, values in entry.params.items()}
    added = {axis: params.pop(axis) for axis in list(params) if axis[1] in entry.op.opt_in}
    return {
        **params,
        ("case", "values"): entry.values[taken],
        ("case", "seed"): entry.seeds,
        ("case", "backward"): entry.backward,
        ("case", "after"): entry.after,
        **{("layouts", name): layouts for name, layouts in entry.layouts.items()},
        ("case", "dtype"): entry.dtypes[taken],
        **added,
    }


def _grids(entry: Entry, shapes: Mapping[str, Sequence[int]]) -> Iterator[_Grid]:
    if not entry.sweeps and not entry.single_layouts:
        yield _Grid(entry, shapes, [Variation()])
        return
    for point in itertools.product(*shapes.values()):
        sizes = completed(entry.op, dict(zip(shapes, point, strict=True)))
        if cause := broken_constraint(entry.op, sizes):
            raise InputError(cause, entry.shapes_place)
        variations = _variations(entry, tuple(sizes.items()))
        yield _Grid(entry, {name: [size] for name, size in sizes.items()}, variations)


# Counting an entry's cases and making them both need these.
@lru_cache(maxsize=1024)
def _variations(entry: Entry, sizes: tuple[tuple[str, int], ...]) -> list[Variation]:
    base = Base(entry.op, dict(sizes), entry.params, entry.level, entry.dtypes, entry.values)
    swept = [variation for sweep in entry.sweeps for variation in (SWEEPS | SPREAD_SWEEPS)[sweep](base)]
    return [*single_layouts(base, entry.single_layouts), *swept]


class _Grid:
    """An entry's axes, for one group of sizes. A row picks one value on each."""

    def __init__(
        self, entry: Entry, shapes: Mapping[str, Sequence[int]], variations: list[Variation]
    ) -> None:
        self._entry = entry
        self._axes: dict[tuple[str, str], Sequence[Any]] = {
            **{("shapes", name): sizes for name, sizes in shapes.items()},
            ("case", "variation"): variations,
            **_shared_axes(entry),
        }
        self.lengths = [len(values) for values in self._axes.values()]
        self.variations = len(variations)

    def first(self) -> Case | None:
        return self._case((0,) * len(self.lengths)) if all(self.lengths) else None

    def cases(self, tick: Callable[[], None]) -> Iterator[Case]:
        def tried(row: Row) -> Case | None:
            tick()
            return self._case(row)

        if not self._entry.pairwise:
            yield from filter(None, map(tried, itertools.product(*map(range, self.lengths))))
            return
        if sum(a * b for a, b in itertools.combinations([n for n in self.lengths if n > 1], 2)) > MAX_PAIRS:
            raise InputError(f"this entry has more than the limit of {MAX_PAIRS:,} pairs", self._entry.place)
        case = lru_cache(maxsize=4096)(tried)
        rows = pairwise_rows(self.lengths, lambda row: case(row) is not None, self._excluded)
        yield from filter(None, map(case, rows))

    def _excluded(self, picks: Mapping[int, int]) -> bool:
        """Whether those values, each on its axis, are excluded whatever the other axes hold."""
        if self.variations > 1 or not self._entry.exclude:
            # A variation may override any of them.
            return False
        settings = {
            name: values[picks.get(axis, 0)]
            for axis, ((group, name), values) in enumerate(self._axes.items())
            if group != "layouts" and (axis in picks or len(values) == 1)
        }
        return any(
            all(name in settings and settings[name] in values for name, values in rule.items())
            for rule in self._entry.exclude
        )

    def _case(self, row: Row) -> Case | None:
        entry, op = self._entry, self._entry.op
        picked: dict[str, dict[str, Any]] = {"shapes": {}, "params": {}, "layouts": {}, "case": {}}
        for ((group, name), values), index in zip(self._axes.items(), row, strict=True):
            picked[group][name] = values[index]
        fields, params = picked["case"], picked["params"]
        variation: Variation = fields.pop("variation")
        params.update(variation.params)
        for name in ("values", "backward", "after", "dtype"):
            if getattr(variation, name) is not None:
                fields[name] = getattr(variation, name)
        fields["backward"] &= fields["dtype"] in DTYPES
        sizes: Sizes = variation.sizes or completed(op, picked["shapes"])

        settings = {**sizes, **params, **fields}
        if any(all(settings[name] in values for name, values in rule.items()) for rule in entry.exclude):
            return None
        if variation.after and all(params[name] == value for name, value in variation.after.items()):
            return None
        if cause := broken_constraint(op, sizes):
            raise InputError(f"{cause}; tie the sizes in a list, or use `exclude`", entry.shapes_place)

        case = entry.case(shapes=sizes, params=params, **fields)
        axes = case.settings()
        if cause := op.objection(axes):
            if entry.sweeps:
                return None
            raise InputError(f"{cause}; use `exclude` to leave that combination out", entry.place)
        if not op.has_backward(axes):
            case = replace(case, backward=False)
        tensors = operands(op, axes)
        largest = max([op.scratch(axes), *(operand.elements for operand in tensors.values())]) * entry.copies
        if largest > MAX_ELEMENTS:
            cause = f"these sizes need a tensor of {largest:,} elements, beyond the limit of {MAX_ELEMENTS:,}"
            raise InputError(cause, entry.shapes_place)
        layouts = possible_layouts(op, case, tensors, {**picked["layouts"], **variation.layouts})
        if list(layouts.values()).count(FAR) > 1:
            raise InputError(
                "layouts: only one operand at a time can be far; `layouts: [far]` takes each in turn",
                entry.place,
            )
        if any(name not in layouts for name in variation.layouts if name != EVERY_OPERAND):
            return None
        case = case.changed(op, layouts=layouts) if layouts else case.changed(op)
        return None if variation.dtype and case.expanded and CaseInputs(op, case).is_degenerate else case


def possible_layouts(
    op: Op, case: Case, tensors: Mapping[str, Operand], wanted: Mapping[str, str]
) -> dict[str, str]:
    """The wanted layouts that the case's operands can take."""
    layouts = {}
    for name in (*tensors, *([UPSTREAM] if case.backward else [])) if wanted else ():
        layout = wanted.get(name, wanted.get(EVERY_OPERAND, "contiguous"))
        operand = tensors.get(name)
        if layout == "contiguous" or (operand and not applies(layout, operand.shape)):
            continue
        # A mask sets rows of the upstream gradient to zero, so they differ.
        expandable = (operand.expandable and name not in op.overwrites) if operand else not op.masks
        if layout not in EXPANDED or expandable:
            layouts[name] = layout
    return layouts
