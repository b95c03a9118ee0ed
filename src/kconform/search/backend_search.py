"""The search in one backend: which op is next, when to stop, and what to do with each result."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kconform.contract.case import Case
from kconform.results.records import OpCoverage, Result, Run
from kconform.run.execution import BackendRun
from kconform.run.recorder import CannotGoOn, facts_of_ops
from kconform.run.request import Request
from kconform.run.shrink import Shrunk
from kconform.run.trials import FAULTS, Trials
from kconform.search.case_queue import CaseQueue
from kconform.search.causes import Cause, Causes, investigate
from kconform.search.factors import Taken, searched_dtypes
from kconform.search.lanes import Lanes
from kconform.search.op_search import OpSearch
from kconform.search.record import SearchRecord
from kconform.suite.entry import Entry
from kconform.suite.expansion import MAX_CASES

_SHRINKING_SECONDS, _SHRINKING_SECONDS_OF_THE_FIRST = 20.0, 120.0


@dataclass(frozen=True)
class Extent:
    """How far a search goes, in each backend."""

    seconds: float = math.inf
    cases: int = MAX_CASES
    seed: int = 0
    workers: int = 1
    stop_at_first: bool = False


class BackendSearch:
    def __init__(self, request: Request, backend: str, extent: Extent, causes: Causes) -> None:
        self.backend, self._request, self._extent, self._causes = backend, request, extent, causes
        devices: Sequence[str | None] = request.options.devices or (None,)
        self._runs = [
            BackendRun(replace(request, options=replace(request.options, device=device)), backend)
            for device in (devices[index % len(devices)] for index in range(extent.workers))
        ]
        self.label = self._runs[0].label
        self.searches: dict[str, OpSearch] = {}
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._to_investigate: deque[tuple[Case, Result]] = deque()
        self._queue = CaseQueue()
        self._running = 0
        self._has_found = False

    @property
    def header(self) -> Run:
        return self._runs[0].header

    @property
    def cases(self) -> int:
        return len(self.record.writer.written)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def share_done(self) -> float:
        return min(1.0, max(self.seconds / self._extent.seconds, self.cases / self._extent.cases))

    def coverage(self) -> dict[str, OpCoverage]:
        return {op: search.coverage() for op, search in self.searches.items()}

    def open(self, path: Path, entries: Mapping[str, Sequence[Entry]]) -> None:
        """Starts the backend, and takes up what an earlier part of the search has done."""
        request, first = self._request, self._runs[0]
        if trouble := first.trouble_on_other_devices():
            raise CannotGoOn(trouble)
        _ = first.entries
        header = self.header | facts_of_ops(request.suites, entries)
        self.record = SearchRecord(path, header, self._extent.seed, request.resume)
        info, seed = first.runner.info, f"{self._extent.seed} {request.shard} {self.cases}"
        for name, kernel in info.get("kernels", {}).items():
            op = request.suites.op(name)
            usable = set(kernel["dtypes"]) - set(info["refused_dtypes"])
            dtypes = [each for each in searched_dtypes(op, entries.get(name, ())) if each in usable]
            if name in entries and dtypes:
                taken = Taken(dtypes, kernel["takes"], kernel["backward"])
                self.searches[name] = OpSearch(op, taken, entries[name], seed, request.selection.level)
        seconds = 0.0
        for case, result in self.record.earlier_results():
            seconds += result.get("seconds", 0) / self._extent.workers
            if case.op in self.searches:
                self._learn(case, result)
        # A search that was killed has not recorded its time.
        self._started = time.monotonic() - max(seconds, self.record.earlier_seconds)

    def run(self, goes_on: Callable[[], bool], found: Callable[[Cause | None], None]) -> None:
        """`goes_on` is asked several times a second. `found` hears of each finding that was shrunk."""
        self._found = found
        with closing(Lanes(self._runs)) as lanes:
            while goes_on():
                if lanes.has_room and self._to_investigate:
                    self._investigate_next(lanes)
                elif lanes.has_room and self._queue.due and not self._is_over:
                    lanes.submit(partial(self._try, self._queue.due.popleft()))
                elif lanes.has_room and (search := self._next_search()):
                    self._draw(search)
                elif lanes.has_room and self._queue.held.total():
                    self._queue.release_all()
                elif lanes.busy:
                    lanes.finish_one()
                else:
                    break
            if not lanes.busy:
                for run in self._runs:
                    run.close()

    def close(self) -> None:
        self.record.close(self.seconds, self.coverage())

    @property
    def _is_over(self) -> bool:
        return self.seconds >= self._extent.seconds or (self._extent.stop_at_first and self._has_found)

    def _next_search(self) -> OpSearch | None:
        if self._is_over or self.cases + self._running >= self._extent.cases:
            return None

        def turns_taken(search: OpSearch) -> float:
            op = search.op.name
            return self._spent[op] + self._queue.held[op] * (self._extent.seconds == math.inf)

        hopeful = (search for search in self.searches.values() if not search.is_hopeless)
        return min(hopeful, key=turns_taken, default=None)

    def _draw(self, search: OpSearch) -> None:
        started = time.monotonic()
        if case := search.propose():
            self._running += 1
            self._queue.add(case, search.op.group_size(case.shapes))
        self._charge(search.op.name, time.monotonic() - started, cases=0)

    def _try(self, case: Case, run: BackendRun) -> Callable[[], None]:
        started, result = time.monotonic(), run.run(case)
        return partial(self._record, case, result, time.monotonic() - started)

    def _record(self, case: Case, result: Result, seconds: float) -> None:
        self._running -= 1
        if result["status"] == "not_run":
            raise CannotGoOn(result["message"])
        if result["status"] == "xpassed":
            # A known failure's entry is written for the listed cases, and need not be exact on others.
            result.update({"status": "passed", "message": ""})
            del result["reason"]
        if result["status"] != "error":
            self.record.write(case, result)
        self._learn(case, result | {"seconds": seconds})

    def _learn(self, case: Case, result: Result) -> None:
        self.searches[case.op].note(case, result)
        self._charge(case.op, result.get("seconds", 0), cases=1)
        if result["status"] in FAULTS and not (self._extent.stop_at_first and self._has_found):
            self._has_found = True
            self._to_investigate.append((case, result))

    def _charge(self, op: str, seconds: float, cases: int) -> None:
        # With a number of cases, the ops take turns, so that the same command draws the same cases.
        self._spent[op] += seconds if self._extent.seconds < math.inf else cases

    def _investigate_next(self, lanes: Lanes) -> None:
        case, result = self._to_investigate.popleft()
        if not self._causes.explain(self.backend, self.searches[case.op].op, case, result):
            lanes.submit(partial(self._shrink, case, result))

    def _shrink(self, case: Case, result: Result, run: BackendRun) -> Callable[[], None]:
        budget = _SHRINKING_SECONDS_OF_THE_FIRST if self._extent.stop_at_first else _SHRINKING_SECONDS
        request, started = run.request, time.monotonic()
        trials = Trials(request.suites, self.backend, request.options, result, budget, run.entries[case.op])
        shrunk = investigate(self.searches[case.op].op, case, result, trials)
        return partial(self._add_cause, shrunk, time.monotonic() - started)

    def _add_cause(self, shrunk: Shrunk, seconds: float) -> None:
        op = self.searches[shrunk.case.op].op
        # One broken op must not take the others' time.
        self._charge(op.name, seconds, cases=0)
        self._found(self._causes.add(self.backend, op, shrunk))
