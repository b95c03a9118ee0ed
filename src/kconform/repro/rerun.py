"""The steps of `kconform repro`, and what each prints."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import click

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.exit_codes import NOT_VERIFIED
from kconform.repro import account
from kconform.repro.standalone.launch import CANNOT_RUN, FAILS, PASSES
from kconform.results.files import refuse_existing, replacing
from kconform.results.records import Outcome, outcome
from kconform.results.scope import Scope
from kconform.run.execution import BackendRun
from kconform.run.request import Request
from kconform.run.shrink import shrink
from kconform.run.trials import FAULTS, Trials
from kconform.suite.single_case import case_file
from kconform.text import clean, count
from kconform.worker.process import Worker, WorkerLost

_SECONDS_TO_SEE_A_HANG = 20


def _say(*lines: str | Iterable[str]) -> None:
    for part in lines:
        for line in [part] if isinstance(part, str) else part:
            click.echo(clean(line))


class Rerun:
    def __init__(self, request: Request, case: Case) -> None:
        self._request, self._case = request, case
        self._suites, self._backend, self._options = request.suites, request.backends[0], request.options
        self._op = self._suites.op(case.op)
        self._result: Outcome = outcome("not_run")
        self._mattered: list[str] = []

    def run(self) -> int:
        """Runs the case and explains the result. Returns the command's exit code."""
        case = self._case
        origin = case.place or "its id, which no case file here holds; the tolerance is the automatic one"
        _say(case.id, f"  from {origin}")
        if case.tolerance:
            _say(f"  with its own tolerance: atol {case.tolerance.atol:g}, rtol {case.tolerance.rtol:g}")
        with closing(BackendRun(self._request, self._backend)) as run:
            self._info = info = run.runner.info
            if "unavailable" in info:
                _say("", f"{self._backend} cannot start: {info['unavailable']}")
                return NOT_VERIFIED
            _say(
                account.environment(self._backend, info),
                "",
                "Arguments",
                account.arguments(self._op, self._case),
            )
            # Shrinking and the script follow the kernel's own result, be it a known failure or not.
            self._result = run.runner.run(case)
            judged = run.with_known_failures(case, self._result)
        _say("", f"Result: {account.headline(judged)}")
        if reason := judged.get("reason"):
            _say(f"  A known failure: {reason}")
        _say(account.findings(judged))
        return Scope.of(run.header, [judged]).exit_code

    def shrink(self, budget: float) -> None:
        if self._result["status"] not in FAULTS:
            _say("", "There is nothing to shrink: the kernel did not fail here.")
            return
        _say("", f"Shrinking, for up to {budget:g} s ...")
        started = time.monotonic()
        trials = Trials(self._suites, self._backend, self._options, self._result, budget)
        shrunk = shrink(self._op, self._case, self._result, trials)
        self._case, self._result, self._mattered = shrunk.case, shrunk.result, shrunk.findings
        effort = f"{count(trials.count, 'trial')} in {time.monotonic() - started:.0f} s"
        if not shrunk.finished:
            effort += "; the time ran out, so a larger --budget may find a smaller one"
        _say(f"The smallest case found ({effort}):", shrunk.case.id, account.arguments(self._op, self._case))
        _say("", f"Result: {account.headline(shrunk.result)}")
        _say(f"  {line}" for line in shrunk.result["message"].splitlines())
        if shrunk.findings:
            _say("", "What matters", (f"  {finding}" for finding in shrunk.findings))
        elif shrunk.finished:
            _say("", "No size, option, layout or value matters: the plainest case fails.")
        _say("", "As a case file:", "", case_file(self._op, shrunk.case).splitlines())

    def write_script(self, path: Path) -> None:
        status = self._result["status"]
        if status not in (*FAULTS, "passed"):
            _say("", "No script was written: the kernel was not judged on this case.")
            return
        text = self._script()
        refuse_existing(path)
        with replacing(path) as file:
            file.write(text)
        _say("", f"Wrote {path} ({path.stat().st_size / 1024:,.0f} KiB).")
        self._try_script(path, PASSES if status == "passed" else FAILS)

    def _script(self) -> str:
        request = {
            "server": "kconform.repro.script:Scribe",
            "do": "script",
            "suites": [str(root) for root in self._suites.private],
            "backend": self._backend,
            "case": self._case.to_wire(),
            "info": self._info,
            "result": self._result,
            "mattered": self._mattered,
            "timeout": self._options.timeout,
            "devices": self._options.devices,
        }
        try:
            with closing(Worker(self._options.timeout)) as worker:
                reply = worker.request(request)
        except WorkerLost as lost:
            reply = {"unavailable": f"the process that makes it {lost.cause}\n{lost.output}"}
        if "unavailable" in reply:
            raise InputError(f"no script was written: {reply['unavailable']}")
        return str(reply["script"])

    def _try_script(self, path: Path, wanted: int) -> None:
        command = [sys.executable, str(path.resolve())]
        if self._result["status"] == "timeout":
            command += ["--timeout", str(min(self._options.timeout, _SECONDS_TO_SEE_A_HANG))]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if ran.returncode == wanted:
            _say(
                f"Run here, it exits {wanted}"
                + (": the case passes." if wanted == PASSES else ", as it should.")
            )
            return
        trouble = "cannot run" if ran.returncode == CANNOT_RUN else f"exits {ran.returncode}, not {wanted}"
        _say(f"Warning: run here, it {trouble}. Look into that before you send it:")
        _say(f"  {line}" for line in (ran.stderr + ran.stdout).splitlines()[-12:])
