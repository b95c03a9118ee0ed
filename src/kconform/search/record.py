"""A search's results file. Its first line is restated at the end, when the cases are known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from kconform.contract.case import Case
from kconform.errors import InputError, Place
from kconform.results.records import OpCoverage, Result, Run, Search
from kconform.results.store import read_results, read_run, selection_hash
from kconform.results.writer import ResultsWriter, has_started
from kconform.run.recorder import CannotGoOn


class SearchRecord:
    def __init__(self, path: Path, header: Run, seed: int, resume: bool) -> None:
        self._header, self._seed = header, seed
        self.earlier_seconds = 0.0
        opening = header | {"search": {"seed": seed, "seconds": 0.0, "ops": {}}}
        earlier = read_run(path) if resume and has_started(path) else None
        if earlier is None or "unavailable" in earlier:
            self.writer = ResultsWriter(path, opening, resume)
            return
        if "search" not in earlier or earlier["search"]["seed"] != seed:
            raise InputError(f"cannot resume: this is not a search with --seed {seed}", Place(path, 1))
        self.earlier_seconds = earlier["search"]["seconds"]
        self._header = header | {"started": earlier["started"]}
        same_cases: Run = {"selection_hash": earlier["selection_hash"]} if "selection_hash" in earlier else {}
        self.writer = ResultsWriter(path, opening | same_cases, resume)
        if "unavailable" not in header:
            self.writer.restate(self._header | {"search": earlier["search"]})

    def earlier_results(self) -> Iterator[tuple[Case, Result]]:
        for result in read_results(self.writer.path):
            case = Case(
                result["op"],
                result["name"],
                result["dtype"],
                result["shapes"],
                result["params"],
                result["values"],
                result["layouts"],
                result["seed"],
                backward=result["backward"],
                after=result.get("after"),
                copies=result.get("copies", 1),
                id=result["case"],
            )
            yield case, result

    def write(self, case: Case, result: Result) -> None:
        try:
            self.writer.write(result | {"backward": case.backward})
        except OSError as error:
            cause = f"{self.writer.path}: {error.strerror}; make room, then go on with --resume"
            raise CannotGoOn(cause) from None

    def close(self, seconds: float, coverage: Mapping[str, OpCoverage]) -> None:
        ids = self.writer.written
        if "unavailable" not in self._header:
            search: Search = {"seed": self._seed, "seconds": round(seconds, 1), "ops": dict(coverage)}
            planned: Run = {"planned": len(ids), "selection_hash": selection_hash(ids), "search": search}
            self.writer.restate(self._header | planned)
        self.writer.scope.triples = (
            sum(op["covered"] for op in coverage.values()),
            sum(op["triples"] for op in coverage.values()),
        )
        self.writer.close()
