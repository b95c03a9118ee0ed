"""From a case and a backend's name to a result."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from kconform import __version__
from kconform.plugin.options import Request
from kconform.results.records import FORMAT, Outcome, Result, Run
from kconform.results.store import read_results
from kconform.suite.case import Case
from kconform.suite.discovery import hash_files
from kconform.suite.expectations import (
    KnownFailure,
    apply_known_failures,
    expectation_files,
    read_known_failures,
)
from kconform.worker.runner import BackendRunner, RunnerOptions


def result_line(backend: str, case: Case, outcome: Outcome) -> Result:
    result: Result = {
        "kind": "result",
        "backend": backend,
        "op": case.op,
        "case": case.id,
        "dtype": case.dtype,
    }
    result.update(outcome)  # type: ignore[typeddict-item]
    result.update(
        {
            "name": case.name,
            "level": case.level,
            "shapes": dict(case.shapes),
            "params": dict(case.params),
            "values": case.values,
            "layouts": dict(case.layouts),
            "seed": case.seed,
            "tags": list(case.tags),
        }
    )
    if case.after is not None:
        result["after"] = dict(case.after)
    if case.copies > 1:
        result["copies"] = case.copies
    if case.tolerance:
        result["tolerance"] = dataclasses.asdict(case.tolerance)
    return result


class Execution:
    def __init__(self, request: Request, backends: list[str], device: str | None) -> None:
        self.backends = backends
        self._request = request
        self._options = RunnerOptions(device, request.timeout, request.cache)
        self._runners: dict[str, BackendRunner] = {}
        self._headers: dict[str, Run] = {}
        self._known: dict[str, dict[str, list[KnownFailure]]] = {}
        # Now, so that a bad file stops the run before anything starts.
        self._listed = {name: self._read_known_failures(name) for name in backends}

    def run(self, backend: str, case: Case) -> Result:
        runner = self._runner(backend)
        result = result_line(backend, case, runner.run(case))
        apply_known_failures(self.known_failures(backend).get(case.op, ()), case, result)
        return result

    def header(self, backend: str) -> Run:
        """The run's first line, less what depends on the cases that pytest collects. Starts the backend."""
        if backend not in self._headers:
            self._headers[backend] = self._describe(backend)
        return self._headers[backend]

    def known_failures(self, backend: str) -> dict[str, list[KnownFailure]]:
        """For each op, the entries in force. An inherited kernel brings its own backend's entries along."""
        if backend not in self._known:
            self._known[backend] = {}
            for op, kernel in self._runner(backend).info.get("kernels", {}).items():
                if kernel["backend"] not in self._listed:
                    self._listed[kernel["backend"]] = self._read_known_failures(kernel["backend"])
                entries = [
                    each
                    for name in dict.fromkeys([backend, kernel["backend"]])
                    for each in self._listed[name]
                ]
                self._known[backend][op] = [
                    entry for entry in entries if entry.applies_to(self.header(backend))
                ]
        return self._known[backend]

    def stale_entries(self, backend: str, cases: Mapping[str, Case], results: Path) -> list[str]:
        """A note on each of the backend's own entries that no failure in a whole run has called for."""
        selection = self._request.selection
        entries = [entry for entry in self._listed[backend] if entry.applies_to(self.header(backend))]
        if selection.paths or selection.ops:
            ops = {case.op for case in cases.values()}
            entries = [
                entry for entry in entries if {glob.partition("-")[0] for glob in entry.patterns} <= ops
            ]
        for result in read_results(results) if entries else ():
            if result["status"] in ("xfailed", "xpassed", "not_run"):
                entries = [entry for entry in entries if not entry.matches(cases[result["case"]])]
        return [
            f"{entry.place}: stale? No case of this run fails as this known failure says."
            for entry in entries
        ]

    def label(self, backend: str) -> str:
        label = self._request.label
        return f"{label}-{backend}" if label and len(self.backends) > 1 else label or backend

    def rerun_command(self, backend: str) -> list[str]:
        command = ["kconform", "run", *map(str, self._request.selection.paths), "--backend", backend]
        for suite in self._request.suites.given:
            command += ["--suite", str(suite)]
        return [*command, *(["--device", self._options.device] if self._options.device else []), "--case"]

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def _runner(self, backend: str) -> BackendRunner:
        if backend not in self._runners:
            self._runners[backend] = BackendRunner(self._request.suites, backend, self._options)
        return self._runners[backend]

    def _read_known_failures(self, backend: str) -> list[KnownFailure]:
        suites = self._request.suites
        return [
            entry
            for path in expectation_files(suites, backend)
            for entry in read_known_failures(path, suites)
        ]

    def _describe(self, backend: str) -> Run:
        request, suites, info = self._request, self._request.suites, self._runner(backend).info
        case_files = {file.resolve() for file in (*suites.case_files(), *request.selection.files(suites))}
        run: Run = {
            "kind": "run",
            "format": FORMAT,
            "kconform": __version__,
            "backend": backend,
            "label": self.label(backend),
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "device": info.get("device", self._options.device or ""),
            "device_name": info.get("device_name", ""),
            "versions": {name: str(version) for name, version in info.get("versions", {}).items()},
            "precision": info.get("precision", {}),
            "emulation": info.get("emulation", []),
            "patches": info.get("patches", []),
            "suite_hash": hash_files([*case_files, *suites.sources("references")]),
            "backend_hash": hash_files(
                [*map(Path, info.get("sources", [])), *expectation_files(suites, backend)]
            ),
            "level": request.selection.level,
            "shard": list(request.shard) if request.shard else None,
            "rerun": self.rerun_command(backend),
        }
        if "unavailable" in info:
            run["unavailable"] = info["unavailable"]
        return run
