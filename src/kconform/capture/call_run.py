"""One backend, started in a worker, on which saved calls are made."""

from __future__ import annotations

import pickle
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kconform.capture import saved
from kconform.capture.call import Call
from kconform.capture.judging.answers import case_of
from kconform.capture.judging.result_lines import result_line
from kconform.capture.judging.verdicts import judge_call
from kconform.results.records import Outcome, Result, outcome
from kconform.run.execution import BackendRun
from kconform.run.runner import BackendRunner


class CallRun(BackendRun):
    @cached_property
    def runner(self) -> BackendRunner:
        server = "kconform.capture.replay_worker:ReplayServer"
        return BackendRunner(self.request.suites, self.backend, self.request.options, server=server)

    def make(self, call: Call) -> tuple[Call, Outcome]:
        """The call with this backend's results, and the verdict on those."""
        if reason := saved.unfit(call):
            return call, outcome("unsupported", reason)
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps(call, 5))
            made, _ = self.runner.attempt(case_of(call), self.request.options.timeout, file=file.name)
            if made["status"] != "passed":
                return call, made
            again = replace(pickle.loads(Path(file.name).read_bytes()), context=call.context)
        again.context.pop("nonfinite", None)
        return again, made | judge_call(again, self.request.suites)

    def result(self, path: Path) -> Result:
        call, verdict = self.make(saved.load(path)[0])
        return result_line(self.backend, path.stem, call, verdict) | {"saved": str(path)}
