"""Reading a vendor's package. All of it is data: nothing in it is imported, and no path in it is followed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kconform.errors import InputError, Place, quoted
from kconform.reports.results_file import ResultsFile, split
from kconform.reports.rows import mapping, row_of, texts_of
from kconform.results.consistency import contradiction
from kconform.results.records import Result
from kconform.results.store import MALFORMED, read_results, read_run
from kconform.results.stored import stored_name
from kconform.text import clean

# What all shards of a run have in common: keys of the first line, with their names for a reader.
_BUILD = {
    "backend": "the backend",
    "backend_hash": "the backend's files",
    "device_name": "the device",
    "versions": "the versions",
    "precision": "the precision switches",
    "patches": "the patches",
    "emulation": "emulation",
    "kconform": "kconform's release",
    "engine_hash": "kconform's files",
    "suite_hash": "the suite",
    "references_hash": "the references",
    "profile": "the profile, dtype or features",
    "seed": "the seed",
    "level": "the level",
    "no_fallback": "--no-fallback",
    "promises": "--promise",
}
_IN_DIGEST = ("case", "status", "check", "inputs_hash", "outputs", "stored")


class ProfileResults(ResultsFile):
    """The results file of a run with --profile."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.run: dict[str, Any] = dict(self.header)
        try:
            claimed = self.run["profile"]
            self.profile_name, self.digest, self.dtype = (
                clean(claimed[key]) for key in ("name", "digest", "dtype")
            )
            self.features = texts_of(claimed["features"])
            self.host = mapping(self.run.get("host"))
            self.other_hosts = [
                (clean(each["name"]), clean(each["device_name"]), mapping(each["versions"]))
                for each in self.run.get("host_details") or ()
            ][1:]
            self.seed: int | None = self.run.get("seed")
            if self.seed is not None and type(self.seed) is not int:
                raise ValueError("the seed is not a whole number")
        except MALFORMED as error:
            raise InputError(f'the "run" line is malformed: {error!r}', Place(path, 1)) from None

    @cached_property
    def results(self) -> list[Result]:
        results = list(read_results(self.path))
        for result in results:
            try:
                row_of(result, 0, 0), contradiction(result), dict(result.get("params") or {})
                [dict(waiver) for waiver in result.get("waivers") or ()]
            except MALFORMED as error:
                cause = f"the result of case {quoted(result['case'])} is malformed: {error!r}"
                raise InputError(cause, Place(self.path)) from None
        return results

    @property
    def build(self) -> dict[str, Any]:
        return {name: self.run.get(key) for key, name in _BUILD.items()} | {
            "the type of device": self.device.partition(":")[0],
            "the number of shards": self.shards,
        }


class Submission:
    """The results files that make one claim: one whole run, or its shards."""

    def __init__(self, files: Sequence[ProfileResults]) -> None:
        self.files = sorted(files, key=lambda file: file.shard)
        self.first = self.files[0]

    @cached_property
    def results(self) -> list[Result]:
        return [result for file in self.files for result in file.results]

    @property
    def missing_shards(self) -> list[int]:
        return sorted(set(range(1, self.first.shards + 1)) - {file.shard for file in self.files})

    @cached_property
    def digest(self) -> str:
        """Of the verdicts and figures, whatever the files' names, spacing and order."""
        lines = (
            json.dumps([result.get(key) for key in _IN_DIGEST], sort_keys=True) for result in self.results
        )
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]

    def stored_file(self, op: str, digest: object) -> Path | None:
        if (name := stored_name(op, digest)) is None:
            return None
        return next((path for file in self.files if (path := file.path.parent / name).is_file()), None)


def is_whole_pass(result: Result) -> bool:
    return result["status"] == "passed" and not (result.get("forward_only") or "backward_declined" in result)


def is_profile_run(path: Path) -> bool:
    return "profile" in read_run(path)


def submissions_in(paths: Iterable[Path]) -> list[Submission]:
    """One for each label and profile; or several, where each is a run with all its shards."""
    distinct = {path.resolve(): path for path in paths}
    files = [ProfileResults(path) for path in distinct.values() if is_profile_run(path)]
    found = []
    for namesakes in split(files, lambda file: (file.label, file.profile_name)):
        runs = list(map(Submission, split(namesakes, lambda file: json.dumps(file.build, sort_keys=True))))
        found += [Submission(namesakes)] if any(run.missing_shards for run in runs) else runs
    return found
