"""An ATen call as an op of the suite, whose reference is that very op on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from kconform.capture.call import Call
from kconform.capture.invocation import decoded
from kconform.capture.judging.equivalents import equivalent
from kconform.capture.judging.kernel_steps import KernelSteps, takes_steps
from kconform.capture.schema import schema_named
from kconform.capture.unspecified import comparable
from kconform.contract.op import Op
from kconform.noise import in_noisy_run
from kconform.verdict.interface import Tensors

_WIDE_COMPLEX = {torch.float32: torch.complex64, torch.float64: torch.complex128}


class AtenReference:
    def __init__(self, call: Call) -> None:
        self._call, self.schema = call, schema_named(call.op)
        self.tensors = call.values(call.tensors)
        self.named = self._decoded(self.tensors)

    def comparable(self, results: Mapping[str, Tensor]) -> Tensors:
        """A kernel's results, in the form of the reference's."""
        return comparable(self.schema, self.named, results)

    def results(self, tensors: Mapping[str, Tensor], dtype: torch.dtype | None = None) -> Tensors:
        """With every float in `dtype`, or else in the call's own dtypes."""
        schema, before = self.schema, torch.get_default_dtype()
        named = self._decoded(tensors)
        for name in schema.written(named):
            named[name] = _fresh(named.get(name), is_out=name in schema.outs)
        if dtype:
            named = {name: _widened(name, each, dtype) for name, each in named.items()}
        torch.set_default_dtype(dtype or getattr(torch, self._call.default_dtype))
        try:
            with KernelSteps() if in_noisy_run() and takes_steps(schema) else nullcontext():  # type: ignore[no-untyped-call]
                restated = equivalent(schema) if dtype else None
                returned = restated(schema, named, self._call) if restated else schema.op(**named)
        finally:
            torch.set_default_dtype(before)
        return schema.results(named, returned)

    def as_op(self) -> Op:
        op, outputs = Op(self.schema.name, shapes={}), list[str]()
        # They are known only once the reference has run.
        op.outputs_for = lambda arguments: tuple(outputs)  # type: ignore[method-assign]
        is_complex = [name for name, each in self.tensors.items() if each.is_complex()]

        @op.reference
        def reference(**tensors: Any) -> tuple[Tensor, ...]:
            floats = (each.dtype for each in tensors.values() if each.is_floating_point())
            dtype = next(floats, torch.float64)
            tensors |= {name: torch.view_as_complex(tensors[name].contiguous()) for name in is_complex}
            results = self.comparable(self.results(tensors, dtype))
            outputs[:] = results
            return tuple(results.values())

        return op

    def _decoded(self, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        call = self._call
        named = {name: decoded(each, tensors) for name, each in call.arguments.items()}
        if "size" in named and call.picks:
            named["size"] = next(iter(call.results.values())).kept_shape(call.picks)
        if named.get("pin_memory"):
            named["pin_memory"] = False
        return named


def _fresh(value: Any, is_out: bool) -> Any:
    if isinstance(value, list):
        return [_fresh(each, is_out) for each in value]
    return None if value is None else value.new_empty(0) if is_out else value.clone()


def _widened(name: str, value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, torch.dtype):
        return dtype if value.is_floating_point else _WIDE_COMPLEX[dtype] if value.is_complex else value
    return False if name == "half_to_float" else value
