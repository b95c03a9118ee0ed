"""The search in one op: cover the triples, then climb toward the limit."""

from __future__ import annotations

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.results.records import OpCoverage, Outcome
from kconform.results.scope import worst_ratio
from kconform.search.drawing import Drawer, TooLarge, Wanted
from kconform.search.factors import LAYOUT, OPERAND, Taken
from kconform.suite.entry import Entry
from kconform.suite.triples import Row, Target, Triples

MOST_ELEMENTS = {"smoke": 1 << 16, "standard": 1 << 21, "full": 1 << 24}
# Most cases are small, since the rate decides what is found. Each budget comes with its share of them.
_BUDGETS = {1 << 14: 0.6, 1 << 16: 0.27, 1 << 18: 0.1, 1 << 21: 0.025, 1 << 24: 0.005}
# The attempts at one, two or three levels together, before they count as impossible.
_ATTEMPTS = {1: 200, 2: 40, 3: 10}
_CANDIDATES = 2
_TARGETS_FOR_A_CASE = 4
# A level is avoided if the kernel took none of its cases, when it should have taken this many.
_MISSED_TAKES = 7.0
_MOST_IN_VAIN = 300
_ELITE = 8
# A climbing case costs four or five of the others, so this share of the cases is half of the time.
_MOST_CLIMBING = 0.2
_RECOUNT = 64


class OpSearch:
    def __init__(self, op: Op, taken: Taken, entries: Sequence[Entry], seed: str, level: str) -> None:
        self.op = op
        self._draw = random.Random(f"{op.name} {seed}")
        self._drawer = Drawer(op, taken, entries, self._draw)
        self._factors, self._most = self._drawer.factors, MOST_ELEMENTS[level]
        self._triples = Triples([len(self._factors.levels[key]) for key in self._factors.keys])
        self._targets: dict[str, Target] = {}
        self._declined_targets: set[tuple[tuple[int, int], ...]] = set()
        self._missed_takes: dict[tuple[int, int], float] = {}
        self._missed_layouts: defaultdict[object, float] = defaultdict(float)
        self._ever_taken: set[tuple[int, int]] = set()
        self._taken_share, self._covered_share = 1.0, 0.0
        self._elite: list[tuple[float, Case]] = []
        self._in_vain = self.judged = 0
        self.discarded: Counter[str] = Counter()
        """Why draws said nothing about the kernel."""

    @property
    def is_hopeless(self) -> bool:
        return self._in_vain >= _MOST_IN_VAIN

    def propose(self, climbing: float | None = None) -> Case | None:
        """`climbing` is the chance of a climbing case. By default it grows as the triples are covered."""
        climbing = self._covered_share**4 * _MOST_CLIMBING if climbing is None else climbing
        climbs = self._draw.random() < climbing
        try:
            case = self._climb() if climbs else self._cover()
        except Exception as error:
            self.discarded[f"the op's own code raised {type(error).__name__}: {error}"] += 1
            case = None
        self._in_vain += case is None
        return case

    def note(self, case: Case, result: Outcome) -> None:
        target, row = self._targets.pop(case.id, None), self._factors.row(case)
        is_judged = result["status"] not in ("unsupported", "error")
        if result["status"] == "error":
            self.discarded[result["message"].strip().splitlines()[-1]] += 1
        self._in_vain = 0 if is_judged else self._in_vain + 1
        if row and is_judged:
            self._note_judged(case, row, result)
        elif row:
            self._note_declined(row, target)
        self._taken_share += (is_judged - self._taken_share) / 32

    def coverage(self) -> OpCoverage:
        still_open, covered, aside = self._triples.counts()
        return {
            "cases": self.judged,
            "discarded": self.discarded.total(),
            "triples": still_open + covered,
            "covered": covered,
            "set_aside": aside,
        }

    def _note_judged(self, case: Case, row: Row, result: Outcome) -> None:
        self.judged += 1
        self._triples.cover(row)
        self._ever_taken.update(enumerate(row))
        self._drawer.accepted.append(case)
        if self.judged % _RECOUNT == 0:
            still_open, covered, _ = self._triples.counts()
            self._covered_share = covered / (still_open + covered)
        if case.final_limits and result["status"] == "passed":
            ratio = worst_ratio(result) or 0.0
            self._elite = sorted([*self._elite, (ratio, case)], key=lambda each: -each[0])[:_ELITE]

    def _note_declined(self, row: Row, target: Target | None) -> None:
        aimed_at = tuple((target or {}).items())
        for part in {aimed_at, *itertools.combinations(aimed_at, 2)} - {()}:
            # The first time, another of the case's levels may have been the cause.
            if part in self._declined_targets and not self._triples.has_met(dict(part)):
                self._triples.set_aside(dict(part))
            self._declined_targets.add(part)
        # A layout is declined for some operands, and each pair of the two is seldom a target's.
        placed = tuple((at, row[at]) for at in map(self._factors.keys.index, (LAYOUT, OPERAND)))
        if self.judged and not self._triples.has_met(dict(placed)):
            self._missed_layouts[placed] += self._taken_share
            if self._missed_layouts[placed] >= _MISSED_TAKES / 3:
                self._triples.set_aside(dict(placed))
                self._drawer.avoided_layouts.add(tuple(self._wanted(dict(placed)).values()))
        for pick in set(enumerate(row)) - self._ever_taken if self.judged else ():
            self._missed_takes[pick] = self._missed_takes.get(pick, 0) + self._taken_share
            if self._missed_takes[pick] >= _MISSED_TAKES:
                self._rule_out(dict([pick]))

    def _rule_out(self, target: Target, too_large: bool = False) -> None:
        bands = [factor for factor in target if too_large and self._factors.keys[factor][0] == "band"]
        self._triples.set_aside(target, bands)
        if len(target) == 1:
            self._drawer.avoided.update(self._wanted(target).items())

    def _wanted(self, target: Target) -> Wanted:
        keys = self._factors.keys
        return {keys[factor]: self._factors.levels[keys[factor]][level] for factor, level in target.items()}

    def _budget(self) -> int:
        return min(self._most, *self._draw.choices(list(_BUDGETS), list(_BUDGETS.values())))

    def _cover(self) -> Case | None:
        budget = self._budget()
        for _ in range(_TARGETS_FOR_A_CASE):
            target = self._triples.open_triple(self._draw) or {}
            cases, too_large = self._cases(target, budget, _CANDIDATES)
            if cases:
                case = max(cases, key=lambda each: self._triples.gain(self._factors.row(each) or ()))
                self._targets[case.id] = target
                return case
            # A target that is only too large for this draw waits for a larger budget.
            if target and (not too_large or not self._cases(target, self._most)[0]):
                self._find_impossible_part(target, too_large)
        return next(iter(self._cases({}, budget)[0]), None)

    def _find_impossible_part(self, target: Target, too_large: bool) -> None:
        for count in range(1, len(target)):
            for part in map(dict, itertools.combinations(target.items(), count)):
                if not self._triples.has_met(part):
                    cases, part_too_large = self._cases(part, self._most)
                    if not cases:
                        return self._rule_out(part, part_too_large)
        return self._rule_out(target, too_large)

    def _cases(self, target: Target, budget: int, count: int = 1) -> tuple[list[Case], bool]:
        """Up to `count` cases with those levels, and whether size was what stood in the way."""
        cases: list[Case] = []
        wanted, attempts, oversized = self._wanted(target), _ATTEMPTS[len(target) or 1], 0
        # The more the kernel declines, the nearer cases stay to those that it took.
        taken = self._taken_share if self.judged else 1.0
        for attempt in range(attempts):
            template = self._drawer.template(max(0.3, 1 - taken**4))
            boldness = 0.6 * max(0.08, taken**4) * 0.7 ** (attempt % 8)
            try:
                cases += filter(None, [self._drawer.attempt(template, wanted, boldness, budget)])
            except TooLarge:
                oversized += 1
            if len(cases) == count or (cases and attempt >= 2 * count) or 3 * oversized > attempts:
                break
        return cases, 3 * oversized > attempts

    def _climb(self) -> Case | None:
        """A quick pass rests on few noisy runs, and overrates its ratio. So these cases get final limits."""
        case = None
        if self._elite and self._elite[0][0] > 0 and self._draw.random() < 0.75:
            key = self._draw.choice(self._factors.keys)
            wanted = {key: self._draw.choice(self._factors.levels[key])}
            with suppress(TooLarge):
                case = self._drawer.attempt(self._draw.choice(self._elite)[1], wanted, 0.03, self._budget())
        case = case or self._cover()
        return case and replace(case, final_limits=True)
