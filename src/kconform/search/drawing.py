"""Drawing a valid case that has certain levels. It starts from a case that is known to make sense."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kconform.checks.capability import options_set
from kconform.contract.case import Case
from kconform.contract.distributions import suits_any_case
from kconform.contract.fields import Choice
from kconform.contract.inputs import CaseInputs, footprint, operands, operands_among
from kconform.contract.layouts import UPSTREAM
from kconform.contract.op import Op
from kconform.dtypes import DTYPES
from kconform.search.factors import (
    BACKWARD,
    CALLS,
    DTYPE,
    LAYOUT,
    LEAST_TILE,
    OPERAND,
    VALUES,
    Factors,
    Key,
    Taken,
    band,
    band_range,
    tile,
)
from kconform.suite.entry import Entry
from kconform.suite.expansion import possible_layouts
from kconform.suite.sizes import Sizes, completed, resized

NAME = "search"
Wanted = Mapping[Key, Any]

_SMALL = band(64)
_PLAIN_SIZE = 8
# Models' sizes up to this, such as head sizes, select kernels of their own and cost little.
_MOST_POPULAR = 256
# How often a case keeps to the plain level of these, unless another is wanted.
_PLAIN_SHARES = {VALUES: 0.4, CALLS: 0.92, LAYOUT: 0.45}


class TooLarge(Exception):
    """The wanted sizes alone are over the budget."""


class Drawer:
    def __init__(self, op: Op, taken: Taken, entries: Sequence[Entry], draw: random.Random) -> None:
        self._op, self._taken, self._entries, self._draw = op, taken, entries, draw
        self.accepted: deque[Case] = deque(maxlen=200)
        """Cases that the kernel took."""
        self.avoided: set[tuple[Key, Any]] = set()
        self.avoided_layouts: set[tuple[Any, ...]] = set()
        """Each with its operand."""
        self.factors = Factors(op, taken, entries, self._tensors())
        # Real models' sizes are among these.
        listed = [group for entry in entries for group in entry.shapes]
        self._known_sizes = {
            name: sorted({*size.common, *(each for group in listed for each in group.get(name, ()))})
            for name, size in op.shapes.items()
        }
        of_models = [group for entry in entries if "models" in entry.tags for group in entry.shapes]
        self._popular = {
            name: [
                each
                for each in (*size.common, *(each for group in of_models for each in group.get(name, ())))
                if LEAST_TILE < each <= _MOST_POPULAR
            ]
            for name, size in op.shapes.items()
        }

    def _tensors(self) -> list[str]:
        seen: set[str] = set()
        starts: Sequence[Entry | None] = self._entries or [None for _ in range(20)]
        for entry in starts:
            case = self._sketch(entry, boldly=entry is None)
            if not self._op.objection(settings := case.settings()):
                seen.update(operands(self._op, settings))
        return [name for name in self._op.arguments if name in seen and name in self._taken.arguments]

    def _sketch(self, entry: Entry | None, boldly: bool = False) -> Case:
        """One of the entry's cases, unchecked. Without an entry, a small one."""
        op, choice = self._op, self._draw.choice
        if entry:
            sizes = completed(op, {name: choice(each) for name, each in choice(entry.shapes).items()})
            params = {name: choice(values) for name, values in entry.params.items()}
            copies = entry.copies if op.own_judge and op.own_judge.draws else 1
            return Case(op.name, NAME, choice(entry.dtypes), sizes, params, copies=copies)
        plain = {
            name: max(
                size.minimum, min(_PLAIN_SIZE, size.maximum or size.longest) // size.multiple * size.multiple
            )
            or size.multiple
            for name, size in op.shapes.items()
            if size.default is None
        }
        params = {name: param.default for name, param in op.params.items()}
        for name, param in op.params.items():
            if isinstance(param, Choice) and (boldly or param.required):
                params[name] = choice(param.choices)
            elif boldly and isinstance(param.default, bool):
                params[name] = choice((False, True))
        return Case(op.name, NAME, choice(op.dtypes), completed(op, plain), params)

    def template(self, accepted_share: float) -> Case:
        if self.accepted and self._draw.random() < accepted_share:
            return self._draw.choice(self.accepted)
        return self._sketch(self._draw.choice(self._entries) if self._entries else None)

    def attempt(self, template: Case, wanted: Wanted, boldness: float, budget: int) -> Case | None:
        """The template with the wanted levels. Each other factor is drawn anew with the chance `boldness`."""
        op, levels, chance = self._op, self.factors.levels, self._draw.random

        def level(key: Key, share: float = 1.0) -> Any:
            if key in wanted:
                return wanted[key]
            had = self.factors.level(template, key)
            keeps = had in levels[key] and (key, had) not in self.avoided and chance() >= boldness * share
            return had if keeps else self._any(key)

        # With many options on at once, few cases are valid, and few kernels take them.
        share = min(1.0, 3 / (1 + len(op.params)))
        params = {name: level(("param", name), share) for name in op.params}
        dtype, calls = level(DTYPE, 2), level(CALLS, 2)
        after: dict[str, Any] | None = None if calls == "alone" else {}
        if calls == "among_unlike":
            name = self._draw.choice(list(op.params))
            after = {name: self._any(("param", name))}
        backward = (level(BACKWARD, 2) or wanted.get(OPERAND) == UPSTREAM) and dtype in DTYPES
        case = replace(template, dtype=dtype, params=params, values=level(VALUES, 2), after=after, layouts={})
        case = replace(case, backward=backward, seed=self._draw.randrange(1, 1 << 31), final_limits=False)
        if not suits_any_case(case.values, case.dtype):
            return None
        if (sized := self._sized(case, wanted, boldness, budget)) is None:
            return None
        if after and self._is_larger(replace(sized, params={**params, **after}), budget):
            sized = replace(sized, after={})
        settings = sized.settings()
        described = op.describe(settings)
        if not set(options_set(op, described)) <= set(self._taken.arguments):
            return None
        case = replace(sized, backward=sized.backward and op.has_backward(settings))
        layout = level(LAYOUT, 2)
        if layout == "contiguous" and LAYOUT not in wanted and OPERAND in wanted:
            layout = self._draw.choice(levels[LAYOUT])
        layouts = {level(OPERAND, 2): layout}
        if OPERAND not in wanted and LAYOUT not in wanted and chance() < boldness / 4:
            layouts[self._any(OPERAND)] = self._any(LAYOUT)
        case = replace(case, layouts=possible_layouts(op, case, operands_among(described), layouts))
        if any(
            (layout, self.factors.level(case, OPERAND)) in self.avoided_layouts
            for layout in case.layouts.values()
        ):
            return None
        if case.expanded and CaseInputs(op, case).is_degenerate:
            return None
        has_all = all(self.factors.level(case, key) == each for key, each in wanted.items())
        return case.changed(op) if has_all and self.factors.row(case) else None

    def _is_larger(self, case: Case, budget: int) -> bool:
        """An option, such as a rank, can bring in an axis that cost nothing before."""
        settings = case.settings()
        return not self._op.objection(settings) and case.cost(footprint(self._op, settings)) > budget

    def _any(self, key: Key, most: int | None = None) -> Any:
        levels = self.factors.levels[key]
        usable = [each for each in levels[:most] if (key, each) not in self.avoided] or levels
        return usable[0] if self._draw.random() < _PLAIN_SHARES.get(key, 0) else self._draw.choice(usable)

    def _sized(self, case: Case, wanted: Wanted, boldness: float, budget: int) -> Case | None:
        op = self._op
        fixed = [name for name in op.shapes if ("band", name) in wanted or ("tile", name) in wanted]
        changes = {name: self._size(name, wanted) for name in op.shapes if self._draw.random() < boldness}
        changes |= {name: self._size(name, wanted) for name in fixed if name not in changes}
        free = [name for name in op.shapes if name not in fixed]
        if (popular := [name for name in free if self._popular[name]]) and self._draw.random() < boldness:
            # Kernels are mostly specialised on the last axis.
            name = popular[-1] if self._draw.random() < 0.6 else self._draw.choice(popular)
            changes[name] = self._draw.choice(self._popular[name])
        if self._draw.random() < boldness / 2:
            # One token, as in decoding.
            changes |= {name: 1 for name in free if op.shapes[name].minimum == 0}
        if free and self._draw.random() < boldness:
            # One more axis in any band that may fit. The others give way to it.
            name = self._draw.choice(free)
            index = self._any(("band", name), band(budget // 2))
            changes[name] = self._size(name, {("band", name): index})
            fixed += [name] * all(changes[each] <= 64 for each in fixed)
        kept = {name: changes[name] for name in fixed}
        sizes = resized(op, {name: max(1, size) for name, size in case.shapes.items()}, changes)
        stuck = set(fixed)
        while sizes:
            case = replace(case, shapes=sizes)
            if op.objection(settings := case.settings()):
                return None
            if 0 in sizes.values():
                # Beside an empty axis, the others still cost time and memory on the way.
                settings = replace(
                    case, shapes={name: max(1, size) for name, size in sizes.items()}
                ).settings()
            if (cost := case.cost(footprint(op, settings))) <= budget:
                return case
            if case.copies > 1:
                case = replace(case, copies=max(1, case.copies * budget // cost))
            else:
                sizes = self._smaller(sizes, cost / budget, kept, stuck)
        return None

    def _smaller(self, sizes: Sizes, excess: float, kept: Mapping[str, int], stuck: set[str]) -> Sizes:
        while free := [name for name, size in sizes.items() if size > 1 and name not in stuck]:
            name = max(free, key=lambda name: sizes[name] / (32 if sizes[name] in self._popular[name] else 1))
            size = max(1, self._op.shapes[name].minimum, int(sizes[name] / max(2, math.sqrt(excess))))
            # Many kernels take only an aligned width.
            size -= size % LEAST_TILE if size > LEAST_TILE and sizes[name] % LEAST_TILE == 0 else 0
            smaller = resized(self._op, sizes, {**kept, name: size})
            if smaller and sum(smaller.values()) < sum(sizes.values()):
                return smaller
            stuck.add(name)
        raise TooLarge

    def _size(self, name: str, wanted: Wanted) -> int:
        draw, size = self._draw, self._op.shapes[name]
        index, kind = wanted.get(("band", name)), wanted.get(("tile", name))
        if index is None:
            index = self._band(name, least=band(LEAST_TILE + 1) if kind in ("on", "past") else 1)
        if kind is None and ("tile", name) in self.factors.levels:
            kind = self._any(("tile", name))
        sizes = band_range(index, size) or range(size.minimum, size.minimum + 1)
        known = [each for each in self._known_sizes[name] if each in sizes and kind in (None, tile(each))]
        if known and draw.random() < 0.3:
            return draw.choice(known)
        drawn = draw.choice(sizes)
        step = 1 << draw.randint(3, max(3, index - 2))
        near = [drawn + 2, drawn] if kind == "off" else [drawn + -drawn % step, drawn - drawn % step]
        if kind == "off" and draw.random() < 0.3:
            near.append(drawn + -drawn % step - 1)
        fitting = (each + (kind == "past") for each in reversed(near))
        return next((each for each in fitting if each in sizes and tile(each) == kind), drawn)

    def _band(self, name: str, least: int) -> int:
        """Often 1, where kernels switch to a vector path, and seldom large."""
        key, kind = ("band", name), self._draw.random()
        most = 1 if kind < 0.25 else _SMALL if kind < 0.8 else math.inf
        bands: Collection[int] = [
            each for each in self.factors.levels[key] if (key, each) not in self.avoided
        ]
        usable = [each for each in bands if each >= least] or self.factors.levels[key]
        return self._draw.choice([each for each in usable if each <= max(most, least)] or usable)
