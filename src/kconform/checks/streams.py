"""A kernel must order its work by the caller's stream, since a model does not wait for the whole device."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.buffers import Buffer
from kconform.checks.call import Call
from kconform.checks.copies import Results
from kconform.checks.plan import CallPlan, Site
from kconform.checks.signature import Finding, mismatches
from kconform.contract.layouts import FAR
from kconform.verdict.interface import Expectation

_DEFAULT_BUSY = (
    "it is right on the default stream, but not on another one while the default stream is busy, "
    "so it launches on a wrong stream or lacks a synchronisation"
)
_OPERANDS_LATE = (
    "it is right on an idle device, but not behind other work on the caller's stream, so it lacks a "
    "synchronisation with that stream, at its start or its end, or launches on a wrong stream"
)


class StreamOrder:
    def __init__(self, kernel: Kernel, plan: CallPlan, site: Site, expectation: Expectation) -> None:
        layouts = {name: each for name, each in plan.layouts.items() if each != FAR}
        self._plan, self._device = dataclasses.replace(plan, layouts=layouts), site.device
        self._expectation = expectation
        self._call = Call(kernel, self._plan, site)

    def trials(
        self, arguments: Mapping[str, Any], other: Mapping[str, Any]
    ) -> Iterator[tuple[str, Results | Finding]]:
        """What each gave, with what it means if that is wrong."""
        for meaning, is_default_busy in ((_DEFAULT_BUSY, True), (_OPERANDS_LATE, False)):
            self._leave_other_results(other)
            self._call.load(arguments)
            try:
                yield meaning, self._results(is_default_busy)
            except Finding as finding:
                yield meaning, finding
            except Unsupported:
                return

    def _leave_other_results(self, other: Mapping[str, Any]) -> None:
        """Otherwise a result that is read too early could be the right one from an earlier call."""
        self._call.ahead = None
        with self._device.side_stream(is_default_busy=False), suppress(Finding, Unsupported):
            self._call.load(other).forward()
            if self._plan.differentiable:
                self._call.backward()

    def _results(self, is_default_busy: bool) -> Results:
        call, results = self._call, dict[str, torch.Tensor | None]()
        call.ahead = (lambda buffers: None) if is_default_busy else self._deliver_late
        with self._device.side_stream(is_default_busy):
            call.forward()
            results.update(outputs := call.outputs())
        # This raises for a shape that came from a length which was read too early.
        mismatches(outputs, self._expectation.signatures, self._plan.copies)
        if self._plan.differentiable:
            with self._device.side_stream(is_default_busy):
                call.backward(self._expectation.upstream)
                results.update(call.gradients(self._expectation.differentiated))
        return results

    def _deliver_late(self, buffers: Sequence[Buffer]) -> None:
        """The operands hold NaN until the current stream has got through other work."""
        with ExitStack() as stack:
            for buffer in buffers:
                stack.enter_context(buffer.withheld())
            self._device.synchronize()
            self._device.keep_busy()
