"""From cases to results, for one backend. Every front end runs its cases through here."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

from kconform import __version__
from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.hashing import hash_files
from kconform.results.records import FORMAT, Outcome, Result, Run, outcome
from kconform.run.circuit_breaker import CircuitBreaker
from kconform.run.known_failures import KnownFailures
from kconform.run.lookahead import Lookahead
from kconform.run.request import Request
from kconform.run.runner import BackendRunner
from kconform.suite.expectations import KnownFailure, apply_known_failures, expectation_files
from kconform.worker.channel import Message
from kconform.worker.process import ask_once

# A scout only has to show that the backend is alive.
_SCOUT_SECONDS = 30.0


def default_backend(request: Request) -> str:
    if request.options.devices:
        device_type = request.options.devices[0].partition(":")[0]
        return device_type if device_type in request.suites.modules("backends") else "cpu"
    reply = ask_once({"do": "default", "suites": [str(root) for root in request.suites.private]})
    if "unavailable" in reply:
        raise InputError(f"cannot tell which accelerator is here ({reply['unavailable']}): give --backend")
    backend: str = reply["backend"]
    return backend


def result_line(backend: str, case: Case, outcome: Outcome) -> Result:
    result: Result = {
        "kind": "result",
        "backend": backend,
        "op": case.op,
        "case": case.id,
        "dtype": case.dtype,
    }
    result.update(outcome)  # type: ignore[typeddict-item]
    return result | case.as_result()


class BackendRun:
    """The backend starts when it is first needed."""

    def __init__(self, request: Request, backend: str, cores: int = 1) -> None:
        """With more `cores` than one, the references of planned cases are computed ahead of their turn."""
        self.request = request
        self.backend = backend
        self.known_failures = KnownFailures(request.suites, backend)
        self.rerun_command = request.rerun_command(backend)
        several = request.label and len(request.backends) > 1
        self.label = f"{request.label}-{backend}" if several else request.label or backend
        self._cores = cores
        self._scout: BackendRunner | None = None
        self.plan(())

    def plan(self, cases: Sequence[Case]) -> None:
        """The cases that `run` will be asked for, in order."""
        self._planned = cases
        self._breaker = CircuitBreaker(cases, self.request.options.timeout, self._send_scout)

    def begin(self, case: Case) -> None:
        """Starts the case that `run` will be asked for next, so that its worker need not wait."""
        if not self._is_given_up(case):
            self._look_ahead()
            self.runner.begin(case)

    def run(self, case: Case) -> Result:
        if self._is_given_up(case):
            return result_line(self.backend, case, outcome("not_run", self._breaker.reasons[case.op]))
        self._look_ahead()
        known: list[Result] = []

        def is_known(seen: Outcome) -> bool:
            if (result := self.with_known_failures(case, seen))["status"] == "xfailed":
                known.append(result)
            return bool(known)

        seen = self.runner.run(case, is_known)
        result = known[0] if known else self.with_known_failures(case, seen)
        if self._planned:
            self._breaker.note(case, result)
        if self._scout:
            self._scout.close()
            self._scout = None
        return result

    def _is_given_up(self, case: Case) -> bool:
        return case.op in self._breaker.reasons and case.op in self._owners

    def _look_ahead(self) -> None:
        if self._cores > 1 and self.runner.lookahead is None:
            self.runner.lookahead = self._lookahead()

    def close(self) -> None:
        for part in (vars(self).get("runner"), self._scout):
            if part:
                part.close()

    @cached_property
    def runner(self) -> BackendRunner:
        return BackendRunner(self.request.suites, self.backend, self.request.options)

    @cached_property
    def entries(self) -> dict[str, list[KnownFailure]]:
        """The known failures in force, by op."""
        return self.known_failures.in_force(self.header, self._owners)

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {op: kernel["backend"] for op, kernel in self.runner.info.get("kernels", {}).items()}

    def with_known_failures(self, case: Case, seen: Outcome) -> Result:
        result = result_line(self.backend, case, seen)
        if len(self.request.options.devices) > 1:
            result["device"] = self.request.options.device or ""
            result["device_name"] = self.header["device_name"]
        entries = self.entries.get(case.op, ())
        apply_known_failures(entries, case, result)
        if result["status"] == "xfailed" and result.get("phase") == "backward":
            # The worker took the forward's results with it, and a known death must not hide them.
            forward = result_line(
                self.backend, case, self.runner.run(dataclasses.replace(case, backward=False))
            )
            apply_known_failures(entries, case, forward)
            if forward["status"] == "failed":
                forward["message"] += f"\nWith its backward, as listed: {result['message']}"
                return forward
        return result

    def _send_scout(self, case: Case) -> Result:
        if self._scout is None:
            options = self.request.options
            options = dataclasses.replace(options, timeout=min(options.timeout, _SCOUT_SECONDS))
            self._scout = BackendRunner(self.request.suites, self.backend, options)
        return self.with_known_failures(case, self._scout.run(case))

    def _lookahead(self) -> Lookahead:
        kernels, refused = self.runner.info.get("kernels", {}), self.runner.info.get("refused_dtypes", {})
        taken = {(op, dtype) for op in kernels for dtype in kernels[op]["dtypes"] if dtype not in refused}
        suites = self.request.suites
        cases = [
            case
            for case in self._planned
            if (case.op, case.dtype) in taken and not suites.op(case.op).group_size(case.shapes)
        ]

        def hints(case: Case) -> Message:
            may_fail = any(entry.matches(case) for entry in self.entries[case.op])
            return {"may_fail": may_fail, "reduced": kernels[case.op]["reduced"]}

        return Lookahead(suites, self.request.options, cases, self._cores, hints)

    def trouble_on_other_devices(self) -> str | None:
        """A worker on a missing device would take most of the cases, and run none."""
        options = self.request.options
        for device in dict.fromkeys(options.devices):
            if device != options.device and "unavailable" not in self.header:
                elsewhere = dataclasses.replace(options, device=device)
                with closing(BackendRunner(self.request.suites, self.backend, elsewhere)) as runner:
                    if "unavailable" in runner.info:
                        return f"{self.backend} cannot start on {device}: {runner.info['unavailable']}"
        return None

    @cached_property
    def header(self) -> Run:
        """The run's first line, less what depends on the cases that are planned."""
        request, suites, info = self.request, self.request.suites, self.runner.info
        case_files = {file.resolve() for file in (*suites.case_files(), *request.selection.files(suites))}
        lineage = {self.backend, *self._owners.values()}
        expectations = [path for name in lineage for path in expectation_files(suites, name)]
        run: Run = {
            "kind": "run",
            "format": FORMAT,
            "kconform": __version__,
            "backend": self.backend,
            "label": self.label,
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "device": info.get("device", request.options.device or ""),
            "device_name": info.get("device_name", ""),
            "versions": {name: str(version) for name, version in info.get("versions", {}).items()},
            "precision": info.get("precision", {}),
            "emulation": info.get("emulation", []),
            "patches": info.get("patches", []),
            "suite_hash": hash_files([*case_files, *suites.sources("references")]),
            "backend_hash": hash_files([*map(Path, info.get("sources", [])), *expectations]),
            "level": request.selection.level,
            "shard": list(request.shard) if request.shard else None,
            "rerun": self.rerun_command,
            "selection": request.narrowing(),
            "suite_ops": suites.op_names(),
        }
        if request.options.seed is not None:
            run["seed"] = request.options.seed
        if request.require_all:
            run["require_all"] = True
        if request.options.no_fallback:
            run["no_fallback"] = True
        if request.options.promises:
            run["promises"] = list(request.options.promises)
        if first := request.options.first_host:
            run["hosts"] = 1 + len(first.others)
            run["host_details"] = [
                {
                    "name": name,
                    "device_name": facts.get("device_name", ""),
                    "versions": facts.get("versions", {}),
                }
                for name, facts in [
                    (first.name, run),
                    *((host.name, host.backends.get(self.backend, {})) for host in first.others),
                ]
            ]
        if "unavailable" in info:
            run["unavailable"] = info["unavailable"]
        else:
            run["kernels"] = sorted(self._owners)
        return run
