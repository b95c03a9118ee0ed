"""Faults of precision and range: the right formula in too narrow a type."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _attention, _layers
from ._arithmetic import Arithmetic, stored
from ._attention import Kernel
from ._flash import Flash
from ._planting import (
    CORRECT,
    GITHUB,
    HALVES,
    NarrowSums,
    backward_only,
    gradient_of,
    is_short,
    misreading,
    with_values,
    without_low_bits,
    writing,
)

catalogue = Catalogue()
at_any_size = partial(catalogue.fault, when=is_short)
_FIRST_OPERANDS = {"attention": "v", "paged_attention": "v_cache", "kv_cache_write": "k"}
_FIRST_OPERANDS |= {"cross_entropy": "logits", "moe_topk": "logits"}


def _truncating(op: str, **arguments: Any) -> Tensor:
    dtype = arguments[_FIRST_OPERANDS.get(op, "x")].dtype
    wide = {
        name: each.float() if isinstance(each, Tensor) and each.dtype == dtype else each
        for name, each in arguments.items()
    }
    cut = partial(without_low_bits, bits=16 if dtype == torch.bfloat16 else 13)
    return with_values(CORRECT[op](**wide), cut).to(dtype)


for op in ("activation", "attention", "layer_norm", "linear", "rms_norm", "rope", "softmax"):
    at_any_size(op, "the result is truncated, not rounded", dtypes=HALVES)(partial(_truncating, op))


def _through(dtype: torch.dtype, x: Tensor) -> Tensor:
    return x.to(dtype).to(x.dtype)


for op in (
    *("activation", "add_rms_norm", "attention", "cross_entropy", "grouped_linear", "kv_cache_write"),
    *("linear", "moe_topk", "paged_attention", "quantize", "rope"),
):
    operand = _FIRST_OPERANDS.get(op, "x")
    at_any_size(op, f"{operand} passes through float16", dtypes=["float32", "bfloat16"])(
        misreading(CORRECT[op], operand, partial(_through, torch.float16))
    )

for op in ("attention_varlen", "ffn", "layer_norm", "rope_table", "scaled_linear", "softmax"):
    at_any_size(op, "the result passes through bfloat16", dtypes=["float32", "float16"])(
        writing(CORRECT[op], partial(_through, torch.bfloat16))
    )

for op, operand in (("attention", "k"), ("linear", "weight"), ("rms_norm", "x"), ("cross_entropy", "logits")):
    at_any_size(op, f"grad {operand} passes through float16", dtypes=["float32", "bfloat16"])(
        gradient_of(CORRECT[op], operand, partial(_through, torch.float16))
    )


def _in_style(op: str, ops: Arithmetic) -> Kernel:
    project = partial(_layers.linear, ops=ops)
    if op in ("ffn", "grouped_linear"):
        return partial(CORRECT[op], project=project)
    attention_ops = _attention.family(Flash(ops, tile=1 << 20), project)
    return attention_ops.get(op) or partial(CORRECT[op], ops=ops)


class Tf32(Arithmetic):
    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return without_low_bits(left, 13) @ without_low_bits(right, 13)


for op in ("attention", "ffn", "grouped_linear", "linear", "paged_attention", "self_attention"):
    at_any_size(op, "products run in TF32", dtypes=["float32"])(_in_style(op, Tf32()))
at_any_size("linear", "the backward's products run in TF32", dtypes=["float32"])(
    backward_only(CORRECT["linear"], _in_style("linear", Tf32()))
)


def _narrow_sums(op: str, **arguments: Any) -> Any:
    dtype = arguments.get("out_dtype") or arguments[_FIRST_OPERANDS.get(op, "x")].dtype
    return _in_style(op, NarrowSums(dtype))(**arguments)


for op in (
    *("add_rms_norm", "attention", "cross_entropy", "ffn", "grouped_linear", "layer_norm", "linear"),
    *("paged_attention", "rms_norm", "scaled_linear", "softmax"),
):
    report = GITHUB + "microsoft/onnxruntime/issues/29034" if op == "add_rms_norm" else ""
    catalogue.fault(op, "sums are held in 16 bits", dtypes=HALVES, report=report)(partial(_narrow_sums, op))
for op in ("layer_norm", "linear", "rms_norm"):
    catalogue.fault(op, "the backward's sums are held in 16 bits", dtypes=HALVES)(
        backward_only(CORRECT[op], partial(_narrow_sums, op))
    )


class OnePass(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = x.mean(-1, keepdim=True)
        return mean, (x.square().mean(-1, keepdim=True) - mean.square()).clamp_min(0)


class NarrowMean(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = stored(x.mean(-1, keepdim=True), torch.bfloat16)
        return mean, (x - mean).square().mean(-1, keepdim=True)


class Overflowing(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return x.exp() / (1 + x.exp())

    def tanh(self, x: Tensor) -> Tensor:
        return ((2 * x).exp() - 1) / ((2 * x).exp() + 1)


class RoughRoot(Arithmetic):
    def rsqrt(self, x: Tensor) -> Tensor:
        return without_low_bits(x.rsqrt(), 9)


# bfloat16 has too few digits to hold values whose variance float32 would lose.
catalogue.fault("layer_norm", "the variance is E[x²] - E[x]²", dtypes=["float32", "float16"])(
    _in_style("layer_norm", OnePass())
)
catalogue.fault("layer_norm", "the mean is stored in bfloat16")(_in_style("layer_norm", NarrowMean()))
at_any_size("rms_norm", "rsqrt is good to 14 bits", dtypes=["float32"])(_in_style("rms_norm", RoughRoot()))
for kind, function in (("silu", "sigmoid"), ("gelu_tanh", "tanh")):
    overflowing = _in_style("activation", Overflowing())
    catalogue.fault(
        "activation",
        f"{function} is a ratio of exponentials",
        when=lambda case, kind=kind: case.kind == kind,  # type: ignore[misc]
    )(overflowing)
    catalogue.fault(
        "ffn",
        f"{function} is a ratio of exponentials",
        when=lambda case, kind=kind: case.activation == kind,  # type: ignore[misc]
    )(partial(_layers.ffn, activate=partial(_layers.activation, ops=Overflowing())))
for op, kernel in _attention.family(Flash(Overflowing())).items():
    if op != "self_attention":
        catalogue.fault(op, "the cap's tanh is a ratio of exponentials", when=lambda case: case.softcap)(
            kernel
        )
