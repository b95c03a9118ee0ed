"""The workers' side of a deep examination."""

from __future__ import annotations

import json
import traceback
from dataclasses import replace
from functools import partial

import torch
import torch.distributed as dist

from kconform.backend import Unsupported, notes
from kconform.checks.call import Call
from kconform.checks.capability import MemoryNeeds, refusal, refused_dtype
from kconform.checks.examine import plan_calls
from kconform.checks.fallback import fallback_warnings
from kconform.checks.signature import Finding
from kconform.contract.case import Case
from kconform.contract.layouts import FAR
from kconform.doctor import launch_probes, memory_probes
from kconform.doctor.probe import ProbeFailed, described, expect, expect_values
from kconform.dtypes import ALL_DTYPES
from kconform.results.records import Outcome, outcome
from kconform.worker.channel import Message
from kconform.worker.serve import Server

PROBES = {probe.name: probe for probe in (*memory_probes.PROBES, *launch_probes.PROBES)}
_OPERAND_DTYPES = (*ALL_DTYPES, "float8_e4m3fn")


class _DoctorServer(Server):
    def _harm_done(self, case: Case, passed: Outcome) -> str | None:
        """Nothing is judged here, so there is no passing call to repeat."""
        return None

    def _aftermath(self) -> str | None:
        """What went wrong without an exception."""
        if fault := self._site.device.fault():
            return f"afterwards, the device {fault}"
        warnings = fallback_warnings(self._printed()) if self._site.forbids_fallback else ()
        return f"the work left the device: {warnings[0]}" if warnings else None


class ProbeServer(_DoctorServer):
    """Runs the probe that each case names. As a rank of a group, it probes the collectives."""

    def _check(self, case: Case) -> Outcome:
        device = self._site.device
        dtypes = [name for name in _OPERAND_DTYPES if name not in self._session.refused_dtypes]
        try:
            with self._watch("forward"):
                seen = self._collectives() if self._member else PROBES[case.name].experiment(device, dtypes)
                if trouble := self._aftermath():
                    raise ProbeFailed(trouble)
        except Unsupported as error:
            return outcome("unsupported", str(error))
        except Exception as error:
            traceback.print_exc()
            return outcome("failed", described(error), "raised")
        return outcome("passed", seen) | {"outputs": [], "repeat_identical": True}

    def _collectives(self) -> str:
        assert self._member
        device, size = self._site.device, dist.get_world_size()
        total = device.send(torch.full((64,), dist.get_rank() + 1.0))
        dist.all_reduce(total)
        expect_values(device, total, torch.full((64,), size * (size + 1) / 2), "all_reduce gives a wrong sum")
        expect(self._member.in_step(device), "messages between two ranks fail, or reach the wrong one")
        return self._session.collectives


class SurveyServer(_DoctorServer):
    """Calls the kernel once and judges nothing, to learn which assumptions a case rests on."""

    def run(self, request: Message) -> Message:
        notes.on_assume = partial(_note_down, request["journal"])
        return super().run(request)

    def _check(self, case: Case) -> Outcome:
        if self._member:
            return super()._check(case)
        kernel, oracle, device = self._kernel(case), self._oracle(case), self._site.device
        inputs = oracle.inputs
        lacking = refused_dtype(self._session.refused_dtypes, inputs.op, case)
        if reason := lacking or refusal(kernel, inputs.op, case, inputs.described):
            return outcome("unsupported", reason)
        plan = replace(plan_calls(kernel, inputs, case), other=None)
        far = next((name for name, layout in case.layouts.items() if layout == FAR), None)
        memory = MemoryNeeds(inputs, plan.copies, case.backward, device, far)
        if reason := memory.refusal():
            return outcome("unsupported", reason)
        call = Call(kernel, plan, replace(self._site, too_large=memory.excuse))
        result = outcome("unsupported")
        try:
            memory.make_room()
            with memory.limited():
                call.load(oracle.arguments()).forward()
                result = outcome("passed")
                if plan.differentiable:
                    call.backward()
        except Unsupported:
            pass
        except Finding as finding:
            return outcome("failed", finding.message, finding.check)
        return outcome("failed", trouble, "raised") if (trouble := self._aftermath()) else result


def _note_down(journal: str, assumption: str) -> None:
    """In a file and at once, since the call that follows may kill this process."""
    # Above this function are `assume` and the adapter.
    adapter = traceback.extract_stack(limit=3)[0]
    with open(journal, "a", encoding="utf-8") as file:
        file.write(json.dumps([str(assumption), adapter.filename, adapter.lineno]) + "\n")
