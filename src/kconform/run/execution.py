"""From a case and a backend's name to a result."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from kconform import __version__
from kconform.contract.case import Case
from kconform.flags import DEFAULT_TIMEOUT
from kconform.plugin.options import Request
from kconform.results.records import FORMAT, Outcome, Result, Run, outcome
from kconform.results.store import read_results
from kconform.run.circuit_breaker import CircuitBreaker
from kconform.run.lookahead import Lookahead
from kconform.run.runner import BackendRunner, RunnerOptions
from kconform.suite.discovery import hash_files
from kconform.suite.expectations import (
    KnownFailure,
    apply_known_failures,
    expectation_files,
    read_known_failures,
)

# A scout only has to show that the backend is alive.
_SCOUT_SECONDS = 30.0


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
    def __init__(
        self, request: Request, backends: list[str], device: str | None, idle_core: bool = False
    ) -> None:
        self.backends = backends
        self._request = request
        self._options = RunnerOptions(device, request.timeout, request.cache, request.devices)
        self._runners: dict[str, BackendRunner] = {}
        self._scouts: dict[str, BackendRunner] = {}
        self._giving_up: dict[str, CircuitBreaker] = {}
        self._looks_ahead = idle_core and request.cache
        self._planned: dict[str, Sequence[Case]] = {}
        self._lookaheads: dict[str, Lookahead] = {}
        self._headers: dict[str, Run] = {}
        self._known: dict[str, dict[str, list[KnownFailure]]] = {}
        # Now, so that a bad file stops the run before anything starts.
        self._listed = {name: self._read_known_failures(name) for name in backends}

    def plan(self, backend: str, cases: Sequence[Case]) -> None:
        """The cases that `run` will be asked for, in order."""
        self._planned[backend] = cases
        self._giving_up[backend] = CircuitBreaker(cases, self._options.timeout, partial(self._scout, backend))

    def run(self, backend: str, case: Case) -> Result:
        giving_up, runner = self._giving_up[backend], self._runner(backend)
        if case.op in giving_up.reasons and case.op in runner.info["kernels"]:
            return result_line(backend, case, outcome("not_run", giving_up.reasons[case.op]))
        if self._looks_ahead:
            self._lookahead(runner).reached(case)
        result = self._result(runner, case)
        giving_up.note(case, result)
        if scout := self._scouts.pop(backend, None):
            scout.close()
        return result

    def _lookahead(self, runner: BackendRunner) -> Lookahead:
        if runner.name not in self._lookaheads:
            kernels, refused = runner.info.get("kernels", {}), runner.info.get("refused_dtypes", {})
            taken = {(op, dtype) for op in kernels for dtype in kernels[op]["dtypes"] if dtype not in refused}
            cases = [case for case in self._planned[runner.name] if (case.op, case.dtype) in taken]
            known = self.known_failures(runner.name)
            self._lookaheads[runner.name] = Lookahead(
                self._request.suites, cases, lambda case: any(each.matches(case) for each in known[case.op])
            )
        return self._lookaheads[runner.name]

    def _scout(self, backend: str, case: Case) -> Result:
        if backend not in self._scouts:
            options = dataclasses.replace(self._options, timeout=min(self._options.timeout, _SCOUT_SECONDS))
            self._scouts[backend] = BackendRunner(self._request.suites, backend, options)
        return self._result(self._scouts[backend], case)

    def _result(self, runner: BackendRunner, case: Case) -> Result:
        result = result_line(runner.name, case, runner.run(case))
        if len(self._request.devices) > 1:
            result["device"] = self._options.device or ""
        apply_known_failures(self.known_failures(runner.name).get(case.op, ()), case, result)
        return result

    def trouble_on_other_devices(self, backend: str) -> str | None:
        """A worker on a missing device would take most of the cases, and run none."""
        for device in dict.fromkeys(self._request.devices):
            if device != self._options.device and "unavailable" not in self.header(backend):
                options = dataclasses.replace(self._options, device=device)
                runner = BackendRunner(self._request.suites, backend, options)
                runner.close()
                if "unavailable" in runner.info:
                    return f"{backend} cannot start on {device}: {runner.info['unavailable']}"
        return None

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
        request, command = self._request, ["kconform", "repro", "--backend", backend]
        for suite in request.suites.given:
            command += ["--suite", str(suite)]
        if request.devices:
            # This process's device first. A case across ranks takes the others too.
            command += ["--device", ",".join(dict.fromkeys([self._options.device or "", *request.devices]))]
        if request.timeout != DEFAULT_TIMEOUT:
            command += ["--timeout", f"{request.timeout:g}"]
        for path in request.selection.paths:
            command += ["--cases", str(path)]
        return command

    def close(self) -> None:
        for runner in (*self._runners.values(), *self._scouts.values()):
            runner.close()
        for lookahead in self._lookaheads.values():
            lookahead.close()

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
        lineage = {backend, *(kernel["backend"] for kernel in info.get("kernels", {}).values())}
        expectations = [path for name in lineage for path in expectation_files(suites, name)]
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
            "backend_hash": hash_files([*map(Path, info.get("sources", [])), *expectations]),
            "level": request.selection.level,
            "shard": list(request.shard) if request.shard else None,
            "rerun": self.rerun_command(backend),
        }
        if "unavailable" in info:
            run["unavailable"] = info["unavailable"]
        return run
