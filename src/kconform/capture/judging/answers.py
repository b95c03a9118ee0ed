"""The expected values and limits of a recorded call. The suite's own oracle makes them."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from kconform.capture.call import Call
from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs
from kconform.contract.op import Arguments, Op
from kconform.dtypes import DTYPES
from kconform.noise import PRECISIONS
from kconform.verdict.blocks import distance, finite, flat
from kconform.verdict.compare import FINAL, SIGMAS, Limits, Spread
from kconform.verdict.interface import Tensors
from kconform.verdict.oracle import LocalOracle

# An op with no rule may be off by this many times what torch's CPU kernel is, or by this many roundings.
_YARDSTICKS = 2


class _Everything(Container[str]):
    def __contains__(self, name: object) -> bool:
        return True


class _RecordedInputs(CaseInputs):
    def __init__(self, op: Op, case: Case, upstream: Tensors) -> None:
        super().__init__(op, case)
        self._upstream = upstream

    @property
    def may_repeat_terms(self) -> bool:
        """As padding, and the gradient of a mean, do."""
        return True

    @cached_property
    def arguments(self) -> Arguments:
        return self.described

    @cached_property
    def footprint(self) -> int:
        return sum(each.numel() for each in self.described.values() if isinstance(each, Tensor))

    def upstream(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return self._upstream[name] if name in self._upstream else torch.zeros(shape, dtype=dtype)


def case_of(call: Call) -> Case:
    dtype = call.dtype if call.dtype in DTYPES else "float64" if call.dtype == "complex128" else "float32"
    return Case(call.op, "recorded", dtype, {}, {}, backward=bool(call.upstream))


class RecordedOracle(LocalOracle):
    def __init__(
        self,
        op: Op,
        call: Call,
        arguments: Arguments,
        got: Mapping[str, Tensor],
        on_cpu: Callable[[], Tensors] = dict,
    ) -> None:
        """`on_cpu` gives the results of torch's own kernel, for an op that the noise model lacks."""
        op = copy.copy(op)
        # What a case's settings would decide, the call has decided.
        op.params, op.describe, op.exact = {}, lambda case: arguments, lambda case: False
        op.output_dtypes = lambda case: {name: each.dtype for name, each in got.items()}
        op.differentiable, op.is_standard, op.nonfinite = call.wanted, False, _Everything()  # type: ignore[assignment]
        super().__init__(op, case := case_of(call))
        self.inputs = _RecordedInputs(op, case, call.values(call.upstream))
        self._reduced, self._is_repeat, self._on_cpu = call.reduced, call.is_repeat, on_cpu

    @property
    def footprint(self) -> int:
        """A repeated call counts as a costly one, which its first noisy runs may pass up to their limits."""
        return sys.maxsize if self._is_repeat else super().footprint

    def _estimate(self, stage: int) -> dict[str, Spread]:
        try:
            spreads = super()._estimate(stage)
        except Exception:
            # torch's decompositions do not take all that its ops do.
            floats = {name: each for name, each in self.expected.items() if each.is_floating_point()}
            spreads = {
                name: Spread(torch.zeros(each.numel()), unmodelled=[self.inputs.op.name])
                for name, each in floats.items()
            }
        return {
            name: self._by_yardstick(name, each) if each.unmodelled and len(each.limit) else each
            for name, each in spreads.items()
        }

    @cached_property
    def _cpu_results(self) -> Tensors:
        return self._on_cpu()

    def _by_yardstick(self, name: str, spread: Spread) -> Spread:
        """With no model of its steps, the error may be anywhere in the tensor."""
        expected = flat(self.expected[name])
        size, precision = finite(expected.abs()), PRECISIONS[self.inputs.dtype_of_result(name)]
        error = size.hypot(size.square().mean().sqrt()).float() * precision.unit + precision.step
        if (own := self._cpu_results.get(name)) is not None and own.numel() == len(expected):
            seen = finite(distance(flat(own), expected))
            error = error.maximum(seen.double().square().mean().sqrt()).maximum(seen / 4)
        limit = spread.limit.float().maximum(error * (_YARDSTICKS * SIGMAS))
        return dataclasses.replace(spread, limit=limit.bfloat16())


class ExactAnswers:
    """For an op that rounds nothing. Its reference runs in the call's own dtypes."""

    footprint = 0

    def __init__(self, expected: Tensors) -> None:
        self.expected = expected

    def limits(self, name: str, stage: int = FINAL) -> Limits:
        return Limits()
