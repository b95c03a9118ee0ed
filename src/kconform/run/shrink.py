"""Reducing a failing case to the smallest and plainest one that fails in the same way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from kconform.contract.case import Case
from kconform.contract.fields import Choice, Integer, Scalar
from kconform.contract.op import Op
from kconform.errors import InputError
from kconform.results.records import Outcome
from kconform.run.trials import OutOfTime, Trials
from kconform.suite.single_case import case_of, entry_of
from kconform.suite.sizes import resized

_NAME = "shrunk"
_PLAINEST_DTYPE = "float32"
_EVERY_SIZE_UP_TO = 9


@dataclass(frozen=True)
class Shrunk:
    case: Case
    result: Outcome
    findings: list[str]
    """What matters: each setting that is left, and what happens without it."""
    finished: bool
    """False if the budget ran out first."""


def shrink(op: Op, case: Case, failure: Outcome, trials: Trials) -> Shrunk:
    with closing(trials):
        # A library that keeps state can fail a trial because of the one before it. Then start over.
        for _ in range(2):
            search = _Search(op, case.changed(op, name=_NAME, place=None), trials)
            finished = search.run()
            if trials.fails_alike(result := trials.confirm(search.case)):
                return Shrunk(search.case, result, search.findings(), finished)
            trials.isolate()
    return Shrunk(case, failure, ["no smaller case fails reliably: the fault comes and goes"], finished)


@dataclass(frozen=True)
class _Miss:
    """A change that made the fault go away."""

    before: str
    change: str
    result: Outcome
    nearness: int

    @property
    def passed(self) -> bool:
        return self.result["status"] == "passed"

    def __str__(self) -> str:
        status, check = self.result["status"], self.result["check"]
        verbs = {
            "passed": "passes",
            "unsupported": "is unsupported",
            "crashed": "crashes",
            "timeout": "hangs",
        }
        verb = verbs.get(status) or (f"fails differently ({check})" if check else "cannot be judged")
        return f"fails {self.before}, {verb} {self.change}"


class _Search:
    """Every step leads toward the defaults or to smaller numbers, so the search ends."""

    def __init__(self, op: Op, case: Case, trials: Trials) -> None:
        self._op = op
        self._trials = trials
        self._misses: list[_Miss] = []
        self.case = case

    def run(self) -> bool:
        """Whether it came to an end within the budget."""
        try:
            # Cheap cuts first, since a trial costs as much as its case is large.
            self._cut_sizes()
            previous = None
            while previous != self.case:
                previous = self.case
                self._simplify()
                self._lower_numbers()
        except OutOfTime:
            return False
        return True

    def findings(self) -> list[str]:
        best: dict[str, _Miss] = {}
        for miss in sorted(self._misses, key=lambda miss: (miss.passed, miss.nearness)):
            best[miss.before] = miss
        return [str(best[before]) for before in dict.fromkeys(miss.before for miss in self._misses)]

    def _try(self, variant: Case | None, before: str = "", change: str = "", nearness: int = 0) -> bool:
        """Adopts the variant if it is a valid case and fails alike."""
        if variant is None:
            return False
        try:
            variant = case_of(self._op, entry_of(self._op, variant))
        except InputError:
            return False
        if variant.id == self.case.id and variant.tolerance == self.case.tolerance:
            return False
        if self._trials.fails_alike(result := self._trials.result(variant)):
            self.case, self._misses = variant, []
            return True
        if before:
            self._misses.append(_Miss(before, change, result, nearness))
        return False

    def _simplify(self) -> None:
        of_gradients = "gradients" in self._trials.fault
        while any(self._try(*step) for step in _simplifications(self._op, self.case, of_gradients)):
            pass

    def _cut_sizes(self) -> None:
        for name in self._largest_first():
            if not self._try(self._resized([name], self._least(name))):
                while (size := self.case.shapes[name]) > 2 * _EVERY_SIZE_UP_TO:
                    # An odd size stays odd, and an aligned one aligned.
                    if not self._try(self._resized([name], size // 16 * 8 + size % 8)):
                        break

    def _lower_numbers(self) -> None:
        op = self._op
        for name, value in self.case.params.items():
            param = op.params[name]
            if isinstance(param, Integer) and isinstance(value, int) and value != param.default:
                least = max(0, int(param.minimum))
                self._lower(name, value, least, lambda new, name=name: _with_param(self.case, name, new))
        self._lower("copies", self.case.copies, 2, lambda new: replace(self.case, copies=new))
        for name in self._largest_first():
            self._lower_sizes([name])
            if whole := op.shapes[name].divides:
                self._lower_sizes([name], keep=whole)
        # Some faults need two sizes to be equal, or the one to exceed the other.
        for names in itertools.combinations(self._largest_first(), 2):
            if abs(self.case.shapes[names[0]] - self.case.shapes[names[1]]) <= 1:
                self._lower_sizes(names)

    def _lower_sizes(self, names: Sequence[str], keep: str | None = None) -> None:
        label = names[0] if len(names) == 1 else ""
        size = self.case.shapes[names[0]]
        self._lower(label, size, self._least(names[0]), lambda new: self._resized(names, new, keep))

    def _lower(self, label: str, value: int, least: int, variant: Callable[..., Case | None]) -> None:
        """Faults are seldom monotonic in a size, so climb from the bottom before bisecting."""

        def fails_at(new: int) -> bool:
            return self._try(variant(new), label and f"at {label} {value}", f"at {new}", new)

        floor = least - 1
        for rung in _ladder(least, value):
            if fails_at(rung):
                value = rung
                break
            floor = rung
        # Steps of powers of two keep a size aligned for as long as possible.
        for step in (1 << bit for bit in reversed(range(max(0, value - floor).bit_length()))):
            if value - step > floor and fails_at(value - step):
                value -= step

    def _largest_first(self) -> list[str]:
        return sorted(self.case.shapes, key=lambda name: -self.case.shapes[name])

    def _least(self, name: str) -> int:
        # An empty tensor takes a path of its own, with faults of its own.
        return max(1, self._op.shapes[name].minimum)

    def _resized(self, names: Sequence[str], size: int, keep: str | None = None) -> Case | None:
        """The first of `names` goes to `size`, and the others down by as much."""
        old = self.case.shapes
        changes = {name: old[name] - old[names[0]] + size for name in names}
        if any(
            new < self._least(name) or new % self._op.shapes[name].multiple for name, new in changes.items()
        ):
            return None
        sizes = resized(self._op, old, changes | ({keep: old[keep]} if keep else {}))
        if sizes is None or sizes[names[0]] != size or any(sizes[name] > old[name] for name in old):
            return None
        return replace(self.case, shapes=sizes)


def _ladder(least: int, size: int) -> list[int]:
    """Below `size`: the small numbers, each power of two with what follows it, and the divisors."""
    rungs = set(range(_EVERY_SIZE_UP_TO + 1))
    rungs.update((1 << bit) + past for bit in range(size.bit_length()) for past in (0, 1))
    for divisor in range(2, min(math.isqrt(max(0, size)), 64) + 1):
        if size % divisor == 0:
            rungs.update((divisor, size // divisor))
    return sorted(rung for rung in rungs if least <= rung < size)


def _with_param(case: Case, name: str, value: Scalar) -> Case:
    return replace(case, params={**case.params, name: value})


def _simplifications(op: Op, case: Case, of_gradients: bool) -> Iterator[tuple[Case, str, str]]:
    """Each variant that is one step plainer, with words for what it had and for what it has now."""
    empty = [name for name, size in case.shapes.items() if not size]
    if empty and (filled := resized(op, case.shapes, dict.fromkeys(empty, 1))) and 0 not in filled.values():
        yield replace(case, shapes=filled), f"at {' and '.join(empty)} 0", "at 1"
    if case.copies > 1:
        yield replace(case, copies=1), f"at copies {case.copies}", "at 1"
    if case.after is not None:
        yield replace(case, after=None), "among other calls", "alone"
        for name, value in case.after.items():
            rest = {other: each for other, each in case.after.items() if other != name}
            yield replace(case, after=rest), f"when the other calls have {_said(name, value)}", "when not"
    if case.backward and not of_gradients:
        yield replace(case, backward=False), "with gradients", "without"
    for name, layout in case.layouts.items():
        others = {other: each for other, each in case.layouts.items() if other != name}
        yield replace(case, layouts=others), f"with {name} {layout}", "with it contiguous"
    if case.values != "normal":
        yield replace(case, values="normal"), f"with {case.values} values", "with normal ones"
    for name, value in case.params.items():
        param = op.params[name]
        plainest = param.choices[0] if isinstance(param, Choice) and param.required else param.default
        if value != plainest and (plainest is not None or not param.required):
            change = "without" if plainest in (None, "none") or plainest is False else f"with {plainest}"
            yield _with_param(case, name, plainest), f"with {_said(name, value)}", change
    if case.tolerance:
        yield replace(case, tolerance=None), "with the case's own tolerance", "with the automatic one"
    elif case.dtype != _PLAINEST_DTYPE:
        yield replace(case, dtype=_PLAINEST_DTYPE), f"in {case.dtype}", f"in {_PLAINEST_DTYPE}"
    if case.seed:
        yield replace(case, seed=0), f"with seed {case.seed}", "with seed 0"


def _said(name: str, value: Scalar) -> str:
    return name if value is True else f"{name} {str(value).lower()}"
