"""The known failures that are in force for one backend on one device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache

from kconform.backend import PROMISES
from kconform.contract.case import Case
from kconform.results.records import Result, Run
from kconform.suite.discovery import Suites
from kconform.suite.expectations import KnownFailure, expectation_files, read_known_failures


class KnownFailures:
    def __init__(self, suites: Suites, backend: str) -> None:
        @cache
        def listed(name: str) -> list[KnownFailure]:
            files = expectation_files(suites, name)
            return [entry for file in files for entry in read_known_failures(file, suites)]

        self._listed = listed
        self._backend = backend
        self._is_standard = suites.is_standard
        # Now, so that a bad file stops the run before anything starts.
        self._own = listed(backend)

    def in_force(self, run: Run, owners: Mapping[str, str]) -> dict[str, list[KnownFailure]]:
        """By op. An inherited kernel brings along the entries of the backend that `owners` names for it."""
        applying = {
            name: [entry for entry in self._listed(name) if entry.applies_to(run)]
            for name in dict.fromkeys([self._backend, *owners.values()])
        }
        return {
            op: [
                entry
                for name in dict.fromkeys([self._backend, owner])
                for entry in applying[name]
                if entry.may_match(op)
            ]
            for op, owner in owners.items()
        }

    def stale(
        self, run: Run, cases: Mapping[str, Case], results: Iterable[Result], all_ops: bool
    ) -> list[str]:
        """A note on each of the backend's own entries that no failure in a whole run has called for."""
        ops = {case.op for case in cases.values()}
        unasked = {*PROMISES, "fallback"} - {
            *run.get("promises", ()),
            *["fallback"] * bool(run.get("no_fallback")),
        }
        entries = [
            entry
            for entry in self._own
            if entry.applies_to(run)
            and (all_ops or {glob.partition("-")[0] for glob in entry.patterns} <= ops)
            and not set(entry.checks) <= unasked
            # Those that ship also serve other processors, levels and drawn cases.
            and not (entry.sometimes and self._is_standard(entry.place.file))
        ]
        for result in results if entries else ():
            if result["status"] in ("xfailed", "xpassed", "not_run") or "also_failed" in result:
                entries = [entry for entry in entries if not entry.matches(cases[result["case"]])]
        return [
            f"{entry.place}: stale? No case of this run fails as this known failure says."
            for entry in entries
        ]
