"""A worker that also times. A request's "stage" says what to do with the case; without one, it is checked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import torch

from kconform.backend import Unsupported
from kconform.bench.clocks import Clock
from kconform.bench.fresh_values import what_to_redraw
from kconform.bench.machine import Machine
from kconform.bench.sampling import Round
from kconform.bench.unmarked import unmarked_conversions
from kconform.bench.work import count_work
from kconform.checks.device import is_out_of_memory
from kconform.checks.examine import plan_calls
from kconform.checks.plan import CallPlan
from kconform.checks.signature import Finding
from kconform.contract.case import Case
from kconform.results.records import Outcome, outcome
from kconform.verdict.interface import CaseError
from kconform.verdict.truth import signatures_as_json
from kconform.worker.channel import Message
from kconform.worker.loading import LoadedBackend
from kconform.worker.oracle_process import RemoteOracle
from kconform.worker.process import usable_cores
from kconform.worker.serve import Server


class BenchServer(Server):
    def run(self, request: Message) -> Message:
        self._request, self._measured = request, Message()
        self._first_calls: dict[str, float] = {}
        reply = super().run(request)
        if "stage" not in request:
            reply["outcome"]["first_calls"] = self._first_calls
        return reply | {"measured": self._measured, "process": os.getpid()}

    def _load(self, request: Message) -> LoadedBackend:
        if "OMP_NUM_THREADS" not in os.environ:
            # A thread that has to wait for a core holds up all the others. The oracle keeps every core.
            torch.set_num_threads(max(1, min(torch.get_num_threads(), usable_cores() // 2)))
        return super()._load(request)

    def _harm_done(self, case: Case, passed: Outcome) -> str | None:
        return None if "stage" in self._request else super()._harm_done(case, passed)

    @contextmanager
    def _watch(self, direction: str) -> Iterator[None]:
        with super()._watch(direction):
            started = Clock.now()
            yield
            self._first_calls.setdefault(direction, Clock.now() - started)

    def _check(self, case: Case) -> Outcome:
        if "stage" not in self._request:
            return super()._check(case)
        oracle = self._oracles.oracle(case)
        plan = plan_calls(self._kernel(case), oracle.inputs, case)
        plan = plan if self._request["backward"] else replace(plan, differentiable=())
        try:
            return (self._survey if self._request["stage"] == "survey" else self._time)(case, plan, oracle)
        except CaseError as error:
            return outcome("error", str(error))
        except Unsupported as error:
            return outcome("unsupported", f"the kernel declined a timed call: {error}")
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not is_out_of_memory(error):
                raise
            return outcome("unsupported", "the device has no room for the buffers that timing needs")

    @cached_property
    def _machine(self) -> Machine:
        return Machine(self._site.device)

    def _survey(self, case: Case, plan: CallPlan, oracle: RemoteOracle) -> Outcome:
        """What is found out once for all rounds."""
        streams, arguments = oracle.ask(what_to_redraw, case)
        self._measured = {
            "streams": streams,
            "arguments": arguments,
            "signatures": signatures_as_json(oracle.expectation().signatures),
            "work": oracle.ask(count_work, case),
            "unmarked": unmarked_conversions(self._kernel(case), plan, self._site, oracle.arguments()),
            "threads": torch.get_num_threads(),
            "copy_rate": self._machine.copy_rate,
            "product_rate": self._machine.product_rate(oracle.inputs.float_dtype),
        }
        return outcome("passed")

    def _time(self, case: Case, plan: CallPlan, oracle: RemoteOracle) -> Outcome:
        request = self._request
        calls = Round(self._kernel(case), plan, self._site, self._machine, oracle, request["survey"])
        try:
            self._measured = calls.run(case, request["seconds"], request["judges"], request["verified"])
        except Finding as finding:
            if isinstance(cause := finding.__cause__, RuntimeError) and is_out_of_memory(cause):
                raise cause from None
            opening = f"the case passed, but timed call {calls.calls} of a round failed {finding.check}"
            message = f"{opening}: {finding.message}\nEach timed call has values of its own."
            return outcome("failed", message, "repeat") | {"repeat_check": finding.check}
        return outcome("passed")
