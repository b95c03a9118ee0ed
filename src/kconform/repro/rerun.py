"""The steps of `kconform repro`, and what each prints."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.exit_codes import NOT_VERIFIED
from kconform.repro import call_text
from kconform.repro.runtime.launch import CANNOT_RUN, FAILS, PASSES
from kconform.repro.runtime.result_text import details, indented, summary, table
from kconform.results.files import refuse_existing, replacing
from kconform.results.records import Outcome, outcome
from kconform.results.scope import Scope, is_finding
from kconform.run.execution import BackendRun
from kconform.run.request import Request
from kconform.run.shrink import shrink
from kconform.run.trials import FAULTS, Trials
from kconform.suite.single_case import case_file
from kconform.text import clean, count
from kconform.worker.process import Worker, WorkerLost
from kconform.worker.ranks.devices import device_pool

_SECONDS_TO_SEE_A_HANG = 20
_LINES_SHOWN = 40


def say(*lines: str | Iterable[str]) -> None:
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
        say(case.id, f"  from {origin}")
        if case.tolerance:
            say(f"  with its own tolerance: atol {case.tolerance.atol:g}, rtol {case.tolerance.rtol:g}")
        with closing(BackendRun(self._request, self._backend)) as run:
            self._info = info = run.runner.info
            if "unavailable" in info:
                say("", f"{self._backend} cannot start: {info['unavailable']}")
                return NOT_VERIFIED
            self._environment = call_text.environment(self._request, case, info)
            say(table(self._environment), "", "Arguments", call_text.arguments(self._op, case))
            # Shrinking and the script follow the kernel's own result, be it a known failure or not.
            self._result = run.runner.run(case)
            judged = run.with_known_failures(case, self._result)
        say("", summary(judged))
        if reason := judged.get("reason"):
            say(f"  A known failure: {reason}")
        if self._request.require_all and is_finding(judged, True) and not is_finding(judged):
            say("  With --require-all, that is a finding.")
        say(details(judged))
        return Scope.of(run.header, [judged]).exit_code

    def shrink(self, budget: float) -> None:
        if self._result["status"] not in FAULTS:
            say("", "There is nothing to shrink: the kernel did not fail here.")
            return
        say("", f"Shrinking, for up to {budget:g} s ...")
        started = time.monotonic()
        trials = Trials(self._suites, self._backend, self._options, self._result, budget)
        shrunk = shrink(self._op, self._case, self._result, trials)
        self._case, self._result = shrunk.case, shrunk.result
        effort = f"{count(trials.count, 'trial')} in {time.monotonic() - started:.0f} s"
        if not shrunk.finished:
            effort += "; the time ran out, so a larger --budget may find a smaller one"
        say(f"The smallest case found ({effort}):", shrunk.case.id)
        say(call_text.arguments(self._op, self._case))
        say("", summary(shrunk.result))
        if shrunk.findings:
            self._mattered = ["", "What matters", *indented("\n".join(shrunk.findings))]
            say(self._mattered)
        elif shrunk.finished:
            say("", "No size, option, layout or value matters: the plainest case fails.")
        flags = call_text.verdict_flags(self._options)
        say("", "As a case file:", "", [f"# Run it with {flags}"] if flags else [])
        say(case_file(self._op, shrunk.case).splitlines())

    def write_script(self, path: Path) -> None:
        status = self._result["status"]
        if status not in (*FAULTS, "passed"):
            say("", "No script was written: the kernel was not judged on this case.")
            return
        write_and_try(path, self._script(), status, self._options.timeout)

    def _script(self) -> str:
        case, result, info, options = self._case, self._result, self._info, self._options
        size = self._op.group_size(case.shapes)
        pool = device_pool(info["device"], info["device_count"], options.devices, size)
        title = f"A reproducer for {case.op} on {self._backend}"
        title += f" (function: {result['function']})" if "function" in result else ""
        request = {
            "server": "kconform.repro.script:ScriptWriter",
            "do": "script",
            "suites": [str(root) for root in self._suites.private],
            "case": replace(case, run_seed=options.seed).to_wire(),
            "cache": options.cache,
            "promises": list(options.promises),
            "sources": info["sources"],
            "opening": [title, "", *summary(result), *self._mattered],
            "seen_with": table([*self._environment, ("case", case.id)]),
            "settings": {
                "backend": self._backend,
                "op": case.op,
                "dtype": case.dtype,
                "devices": pool or [info["device"]],
                "timeout": options.timeout,
                "no_fallback": options.no_fallback,
                "fell_back": result["check"] == "fallback",
                "raised": result["message"].partition(":")[0] if result["check"] == "raised" else "",
                "backward_declined": "backward_declined" in result,
            },
        }
        try:
            with closing(Worker(self._options.timeout)) as worker:
                reply = worker.request(request)
        except WorkerLost as lost:
            reply = {"unavailable": f"the process that makes it {lost.cause}\n{lost.output}"}
        if "unavailable" in reply:
            raise InputError(f"no script was written: {reply['unavailable']}")
        return str(reply["script"])


def write_and_try(path: Path, script: str, status: str, timeout: float) -> None:
    """`status` is that of the result which the script must show."""
    refuse_existing(path)
    with replacing(path) as file:
        file.write(script)
    say("", f"Wrote {path} ({path.stat().st_size / 1024:,.0f} KiB).")
    wanted = PASSES if status == "passed" else FAILS
    command = [sys.executable, str(path.resolve())]
    if status == "timeout":
        command += ["--timeout", str(min(timeout, _SECONDS_TO_SEE_A_HANG))]
    ran = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if ran.returncode == wanted:
        say(
            f"Run here, it exits {wanted}" + (": the case passes." if wanted == PASSES else ", as it should.")
        )
        return
    trouble = "cannot run" if ran.returncode == CANNOT_RUN else f"exits {ran.returncode}, not {wanted}"
    say(f"Warning: run here, it {trouble}. Look into that before you send it:")
    say(indented(ran.stderr + ran.stdout)[-_LINES_SHOWN:])
