"""A search's findings: confirming and shrinking one, grouping them by cause, and their case file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.results.records import Outcome
from kconform.run.shrink import Shrunk, shrink
from kconform.run.trials import Trials, fault
from kconform.suite.entry import DEFAULT_DTYPES
from kconform.suite.single_case import case_file
from kconform.text import clean, count

# A size that cannot shrink to this is a part of the cause.
_SMALL = 32
_CONFIRMATIONS = 3
_UNCONFIRMED = (
    "it did not fail again in a fresh worker: look for a race, or for state that an earlier case left"
)
_MESSAGE_LIMIT = 300


def investigate(op: Op, case: Case, failure: Outcome, trials: Trials) -> Shrunk:
    case = replace(case, final_limits=False)
    with closing(trials):
        is_confirmed = any(trials.fails_alike(trials.confirm(case)) for _ in range(_CONFIRMATIONS))
    return shrink(op, case, failure, trials) if is_confirmed else Shrunk(case, failure, [_UNCONFIRMED], True)


def _features(op: Op, case: Case) -> frozenset[str]:
    """Values and the usual dtypes are left out, since they mostly decide only whether a fault shows."""
    options = (
        f"{name}={value}" if isinstance(value, str) else name
        for name, value in case.params.items()
        if value != op.params[name].default
    )
    large = (f"long {name}" for name, size in case.shapes.items() if size > _SMALL)
    empty = ["empty"] * (0 in case.shapes.values())
    strided = (f"strided {name}" for name in case.layouts)
    unusual = [case.dtype] * (case.dtype not in DEFAULT_DTYPES)
    return frozenset([*unusual, *options, *large, *empty, *strided, *["after"] * (case.after is not None)])


@dataclass
class Cause:
    backend: str
    op: Op
    shrunk: Shrunk
    findings: int = 1

    @property
    def features(self) -> frozenset[str]:
        is_confirmed = self.shrunk.findings != [_UNCONFIRMED]
        return _features(self.op, self.shrunk.case) if is_confirmed else frozenset([_UNCONFIRMED])

    def fails_as(self, backend: str, op: Op, result: Outcome) -> bool:
        return (self.backend, self.op, fault(self.shrunk.result)) == (backend, op, fault(result))

    def lines(self) -> Iterator[str]:
        result = self.shrunk.result
        heading = f"{result['status']} ({result['check']})" if result["check"] else result["status"]
        message = result["message"].strip().partition("\n")[0]
        said = [
            f"{self.backend}, {count(self.findings, 'finding')}: {heading}: {message}",
            *self.shrunk.findings,
        ]
        said += [] if self.shrunk.finished else ["time ran out, so it may shrink further"]
        return (" ".join(clean(line, _MESSAGE_LIMIT).split()) for line in said)


class Causes:
    def __init__(self) -> None:
        self.all: list[Cause] = []
        self._passed_over: dict[int, int] = {}

    def explain(self, backend: str, op: Op, case: Case, result: Outcome) -> bool:
        """Counts a finding that has all features of a known cause. Now and then, one is shrunk even so."""
        features = _features(op, case)
        alike = [
            at
            for at, each in enumerate(self.all)
            if each.fails_as(backend, op, result) and each.features <= features
        ]
        if not alike:
            return False
        at = max(alike, key=lambda at: len(self.all[at].features))
        self._passed_over[at] = self._passed_over.get(at, 0) + 1
        is_explained = self._passed_over[at].bit_count() > 1
        self.all[at].findings += is_explained
        return is_explained

    def add(self, backend: str, op: Op, shrunk: Shrunk) -> Cause | None:
        """The cause, if it is a new one."""
        new = Cause(backend, op, _renamed(op, shrunk, len(self.all) + 1))
        for at, known in enumerate(self.all):
            if known.fails_as(backend, op, shrunk.result) and known.features == new.features:
                known.findings += 1
                if shrunk.finished and not known.shrunk.finished:
                    known.shrunk = _renamed(op, shrunk, at + 1)
                return None
        self.all.append(new)
        return new

    def case_file(self) -> str:
        return "---\n".join(
            "".join(f"# {line}\n" for line in cause.lines()) + case_file(cause.op, cause.shrunk.case)
            for cause in self.all
        )


def _renamed(op: Op, shrunk: Shrunk, number: int) -> Shrunk:
    return replace(shrunk, case=shrunk.case.changed(op, name=f"found_{number}"))
