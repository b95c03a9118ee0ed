"""Learning which cases rest on which assumptions. No reference is computed, so a case takes milliseconds."""

from __future__ import annotations

import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kconform.contract.case import Case
from kconform.doctor.servers import SurveyServer
from kconform.doctor.variety import grouped, in_turns, varied
from kconform.doctor.workers import placed, start
from kconform.results.records import FINDINGS
from kconform.run.request import Request
from kconform.run.runner import BackendRunner
from kconform.worker.channel import Message
from kconform.worker.ranks.placement import Placement

# Each death costs a restart, or a whole timeout.
_MOST_DEATHS = 3
# Judging a case takes many times as long as this one call.
_SLOW_SECONDS = 0.1
# Ranks must keep in step, so their cases are checked in full.
_CASES_OF_A_GROUP_OP, _SHARE_OF_GROUPS = 24, 0.25


@dataclass(frozen=True)
class Sighting:
    """A case that the kernel took."""

    case: Case
    assumptions: frozenset[str]
    went_wrong: bool
    is_slow: bool


class Survey:
    def __init__(self, request: Request, backend: str) -> None:
        self._request, self._backend = request, backend
        self.sightings: dict[str, list[Sighting]] = defaultdict(list)
        """By op."""
        self.places: dict[tuple[str, str], set[tuple[str, int]]] = defaultdict(set)
        """For each op and assumption, the files and lines that stated it."""
        self.tried = 0

    def run(self, cases: Sequence[Case], info: Message, seconds: float) -> None:
        """`info` describes the started backend. Its workers' start is not counted in the seconds."""
        sizes = [self._request.suites.op(case.op).group_size(case.shapes) for case in cases]
        alone, in_pairs = ([c for c, size in zip(cases, sizes, strict=True) if size == n] for n in (0, 2))
        pair = placed(self._request, info, 2)
        if in_pairs and len(pair) == 2:
            self._visit(_op_by_op(in_pairs, _CASES_OF_A_GROUP_OP), pair, seconds * _SHARE_OF_GROUPS)
        if alone:
            self._visit(_op_by_op(alone), None, seconds)

    def _visit(self, cases: Iterable[Case], ranks: Placement | None, seconds: float) -> None:
        runner = start(self._request, self._backend, SurveyServer, ranks)
        deadline = time.monotonic() + seconds
        deaths: Counter[str] = Counter()
        with closing(runner), tempfile.TemporaryDirectory() as folder:
            for case in cases:
                if time.monotonic() > deadline or "unavailable" in runner.info:
                    return
                if deaths[case.op] < _MOST_DEATHS:
                    deaths[case.op] += not self._survives(runner, case, Path(folder, "journal"))

    def _survives(self, runner: BackendRunner, case: Case, journal: Path) -> bool:
        """Notes what the call rests on, and says whether its worker can go on."""
        journal.write_bytes(b"")
        seen, replies = runner.attempt(case, self._request.options.timeout, journal=str(journal))
        status = seen["status"]
        self.tried += 1
        if status != "unsupported":
            stated = [json.loads(line) for line in journal.read_bytes().splitlines()]
            for text, file, line in stated:
                self.places[case.op, text].add((file, line))
            texts = frozenset(text for text, _, _ in stated)
            is_slow = seen.get("seconds", 0) > _SLOW_SECONDS
            self.sightings[case.op].append(Sighting(case, texts, status in FINDINGS, is_slow))
        is_lost = not replies or any(each["poisoned"] or each["spent"] for each in replies)
        return not (is_lost and status in FINDINGS)


def _op_by_op(cases: Iterable[Case], most: int | None = None) -> Iterator[Case]:
    return in_turns(map(varied, grouped(cases, lambda case: case.op)), most)
