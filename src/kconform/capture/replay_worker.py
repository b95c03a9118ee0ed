"""A worker that makes saved calls. Its parent, which has imported no backend, judges them."""

from __future__ import annotations

import pickle
import traceback
from dataclasses import replace
from pathlib import Path

from kconform.backend import Kernel, Unsupported, notes
from kconform.capture.call import Call
from kconform.capture.recording import made_again
from kconform.checks.settings import settings_restored
from kconform.contract.case import Case
from kconform.results.records import Outcome, outcome
from kconform.worker.channel import Message
from kconform.worker.serve import Server


class ReplayServer(Server):
    def run(self, request: Message) -> Message:
        self._file = Path(request["file"])
        """It holds the call, and then the call with its new results."""
        return super().run(request)

    def _check(self, case: Case) -> Outcome:
        call: Call = pickle.loads(self._file.read_bytes())
        notes.clear()
        try:
            if reason := self._session.refused_dtypes.get(call.dtype):
                raise Unsupported(reason)
            kernel = None if call.is_aten else self._kernel_for(call)
            with self._watch("forward"), settings_restored():
                again = made_again(replace(call, function=call.op), self._session.device, kernel)
        except (Unsupported, NotImplementedError) as error:
            return outcome("unsupported", str(error).partition(". ")[0])
        except Exception as error:
            return outcome(
                "failed", f"it raised {traceback.format_exception_only(error)[-1].strip()}", "raised"
            )
        if kernel:
            again.function = ", ".join(notes.functions) or kernel.calls or f"{kernel.backend}.{kernel.op}"
            again.reduced = kernel.reduced
        self._file.write_bytes(pickle.dumps(again, 5))
        return outcome("passed")

    def _harm_done(self, case: Case, passed: Outcome) -> None:
        """It has no earlier case to try again."""

    def _kernel_for(self, call: Call) -> Kernel:
        if (kernel := self._backend.kernels.get(call.op)) is None:
            raise Unsupported(f"{self._backend.name} has no kernel for {call.op}")
        if call.dtype not in kernel.dtypes:
            raise Unsupported(f"its kernel does not take {call.dtype}")
        op = self._suites.op(call.op)
        for name, value in call.arguments.items():
            if not kernel.takes(name, op.opt_in) and value != op.optional.get(name):
                raise Unsupported(f"its kernel does not take {name}")
        return kernel
