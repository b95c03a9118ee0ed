"""`kconform repro` on a call that a watch saved."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from kconform.capture import saved
from kconform.capture.call import Call
from kconform.capture.call_run import CallRun
from kconform.capture.judging.answers import case_of
from kconform.capture.judging.result_lines import result_line
from kconform.capture.judging.verdicts import CallJudge
from kconform.capture.shrink import shrink
from kconform.errors import InputError, Place
from kconform.exit_codes import NOT_VERIFIED
from kconform.reports.watched import PRIVACY, arguments_of
from kconform.repro import call_text
from kconform.repro.carried_files import ENGINE
from kconform.repro.recording import limits_of
from kconform.repro.rerun import say, write_and_try
from kconform.repro.runtime import launch, with_reference
from kconform.repro.runtime import saved_call as runtime
from kconform.repro.runtime.literals import encoded
from kconform.repro.runtime.result_text import details, indented, summary, table
from kconform.repro.script import MAX_ELEMENTS, assembled
from kconform.results.records import Outcome, Result
from kconform.results.scope import Scope
from kconform.run.execution import default_backend
from kconform.run.request import Request
from kconform.run.trials import FAULTS, OutOfTime, fault
from kconform.text import count

_USAGE = f"""\
Run this file with Python. It needs torch and the library under test; --help lists its options.
It exits 1 while the call is wrong, 0 once it is right, and 2 if it cannot run.

It makes one call of a real model again, and checks the results against a float64 reference, element by
element. {PRIVACY}"""


def find_saved(reference: str, folders: Sequence[Path]) -> Path | None:
    """By its file, by its id in one of the folders, or as the first wrong call of a watch's folder."""
    if (given := Path(reference)).suffix == saved.SUFFIX:
        return saved.saved_files(given)[0]
    # Path.is_dir would raise for a case's id that is too long for a file name.
    if os.path.isdir(given) and (files := saved.saved_files(given)):
        calls = [(*saved.load(each, with_values=False), each) for each in files]
        wrong = [(call.context.get("time", 0), path) for call, status, path in calls if status == "failed"]
        if not wrong:
            raise InputError("no call of this watch was wrong: name one of its saved calls", Place(given))
        return min(wrong)[1]
    places = (each for folder in folders if folder.exists() for each in saved.saved_files(folder))
    return next((each for each in places if each.name == reference + saved.SUFFIX), None)


class CallRerun:
    """It has the steps of `Rerun`."""

    def __init__(self, request: Request, path: Path) -> None:
        self._path, (self._call, self._status) = path, saved.load(path)
        self._request = replace(request, backends=request.backends or [default_backend(request)])
        self._run = CallRun(self._request, self._request.backends[0])
        self._verdict: Outcome = {"status": "not_run"}

    def run(self) -> int:
        context = self._call.context
        say(self._path.stem, f"  from {self._path}")
        with closing(self._run):
            if "unavailable" in (info := self._run.runner.info):
                say("", f"{self._run.backend} cannot start: {info['unavailable']}")
                return NOT_VERIFIED
            self._environment = call_text.environment(self._request, case_of(self._call), info)
            place = [(name, context.get(name)) for name in ("module", "line")]
            say(table([*self._environment, *(row for row in place if row[1])]))
            self._call, self._verdict = self._run.make(self._call)
        say(self._described(), details(result := self._result()))
        if self._status == "failed" and result["status"] == "passed":
            say(
                "",
                "It was wrong in the watch. If the script chose its own kernels, choose them in a backend's",
            )
            say("set-up, and give --backend. Otherwise the fault may need the calls that came before.")
        return Scope.of(self._run.header, [result]).exit_code

    def shrink(self, budget: float) -> None:
        if self._verdict["status"] not in FAULTS:
            say("", "There is nothing to shrink: the kernel did not fail here.")
            return
        say("", f"Shrinking, for up to {budget:g} s ...")
        deadline, wanted, tried = time.monotonic() + budget, fault(self._verdict), []

        def fails(call: Call) -> bool:
            if time.monotonic() > deadline:
                raise OutOfTime
            tried.append((made := self._run.make(call))[1]["status"])
            if is_alike := fault(made[1]) == wanted:
                self._call, self._verdict = made
            return is_alike

        ending = ""
        with closing(self._run):
            try:
                for _ in shrink(self._call, fails):
                    pass
            except OutOfTime:
                ending = "; the time ran out, so a larger --budget may find a smaller one"
        say(f"The smallest call found ({count(len(tried), 'trial')}{ending}):", self._described())

    def write_script(self, path: Path) -> None:
        if self._verdict["status"] not in (*FAULTS, "passed"):
            say("", "No script was written: the call was not judged, or is as torch's own.")
            return
        if self._call.elements > MAX_ELEMENTS:
            elements = f"{self._call.elements:,} elements, beyond the limit of {MAX_ELEMENTS:,}"
            raise InputError(f"no script was written: the call has {elements}: try --shrink")
        with closing(self._run):
            # All of it is judged there, not only the slices that were sampled.
            self._call, self._verdict = self._run.make(self._call.filled())
        write_and_try(path, self._script(), self._verdict["status"], self._request.options.timeout)
        say(PRIVACY)

    def _result(self) -> Result:
        return result_line(self._run.backend, self._path.stem, self._call, self._verdict)

    def _described(self) -> list[str]:
        result = self._result()
        reason = indented(result.get("reason", ""))
        return ["", f"{result['function']}", *indented(arguments_of(result)), "", *summary(result), *reason]

    def _script(self) -> str:
        call, suites, info = self._call, self._request.suites, self._run.runner.info
        judge = CallJudge(call, suites)
        needs_reference = not call.is_aten and suites.op(call.op).has_own_functions
        expected = judge.answers.expected
        recording: dict[str, Any] = {
            "call": call.described(),
            "dtypes": judge.result_dtypes(),
            "needs_reference": needs_reference,
            "reduced": list(call.reduced),
            "footprint": judge.answers.footprint,
            "inputs": {"arguments": judge.arguments} if needs_reference else {},
            "expected": expected,
            "limits": {name: limits_of(judge.answers.limits(name)) for name in expected},
        }
        recording = encoded(recording) | ({"case": case_of(call).to_wire()} if needs_reference else {})
        modules = [launch, runtime, *[with_reference] * needs_reference]
        checks = [ENGINE / "__init__.py", *(Path(inspect.getfile(each)).resolve() for each in modules)]
        checks += suites.imported_sources("references") if needs_reference else []
        settings = {
            "backend": self._run.backend,
            "devices": [info["device"]],
            "timeout": self._request.options.timeout,
            "raised": "",
            "backward_declined": False,
        }
        title = f"A reproducer for {call.function} on {self._run.backend}"
        heading = [title, *self._described(), "", "Seen with", *table(self._environment), "", _USAGE]
        return assembled(suites, info["sources"], checks, heading, settings, [recording])
