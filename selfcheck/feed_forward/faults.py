"""Faults in activations, feed-forward layers and linear layers."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.memory import as_rows, read_rows
from .._shared.planting import GITHUB, Misunderstanding, Planter, is_short, misreading, then, with_gradient
from .._shared.types import HALVES
from .activations import ACTIVATIONS, plain_activation, tanh_argument
from .kernels import CORRECT, ffn, linear, tiled_ffn, tiled_linear

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)
_packed_weights: list[tuple[Tensor, Tensor]] = []

# Activations. In 16 bits the two GELUs differ by less than a rounding.
for op, option in (("activation", "kind"), ("ffn", "activation")):
    for kind, other in (("gelu", "gelu_tanh"), ("gelu_tanh", "gelu")):
        swap: Misunderstanding = partial(lambda changed, true: changed, {option: other})
        details: dict[str, Any] = {
            "dtypes": ["float32"],
            "when": lambda case, option=option, kind=kind: getattr(case, option) == kind and is_short(case),
        }
        plant.misled(op, f"{other} stands in for {kind}", swap, **details)
        plant.backward_misled(op, f"the backward of {other} stands in for that of {kind}", swap, **details)
plant.misled(
    "activation",
    "the halves are swapped for GELU",
    lambda true: {"x": true.x.roll(true.x.shape[-1] // 2, -1)},
    when=lambda case: case.gated and case.kind == "gelu",
)
plant.misled("activation", "x is clamped at 20", lambda true: {"x": true.x.clamp_max(20)})
catalogue.fault(
    "activation",
    "a long row's second half is read from the vector boundary before it",
    dtypes=HALVES,
    when=lambda case: case.gated and case.hidden > 1024 and case.hidden % 8 == 4,
    report=GITHUB + "flashinfer-ai/flashinfer/pull/5013",
)(
    misreading(
        CORRECT["activation"],
        "x",
        lambda x: torch.cat([x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 - 4 : -4]], -1),
    )
)


@plant.reported("activation", "work groups must be a power of two", "vllm-project/vllm-xpu-kernels/pull/464")
def uneven_work_group(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    y = plain_activation(x, kind, gated)
    width, vector = y.shape[-1], 16 // x.element_size()
    if not gated or kind == "relu" or width % vector or width // vector >= 1024:
        return y
    # Modelled: the work items past the largest power of two store nothing.
    working = 1 << ((width // vector).bit_length() - 1)
    return y.masked_fill(torch.arange(width) >= working * vector, 0)


@plant.reported(
    "activation", "vector tanh divides inf by inf", "opencv/opencv/pull/28836", dtypes=["float32"]
)
def overflowing_tanh(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    y = plain_activation(x, kind, gated)
    if kind != "gelu_tanh":
        return y
    overflows = (2 * tanh_argument(x[..., : y.shape[-1]])).exp().isinf()
    in_vector = torch.arange(y.numel()).view(y.shape) < y.numel() // 8 * 8
    return y.masked_fill(overflows & in_vector, math.nan)


@plant.reported("activation", "SiLU's gradient ignores a permuted layout", "pytorch/pytorch/issues/175188")
def gradient_in_logical_order(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    shape, strides = x.shape, x.stride()
    permuted = not x.is_contiguous() and torch.empty_like(x).stride() == strides
    if kind == "silu" and not gated and permuted:
        x = with_gradient(x, lambda grad: grad.contiguous().as_strided(shape, strides))
    return plain_activation(x, kind, gated)


# Feed-forward layers.
plant.misled(
    "ffn",
    "the gate is activated instead",
    lambda true: {"up_weight": true.gate_weight, "gate_weight": true.up_weight},
    when=lambda case: case.gated,
)
plant.misled(
    "ffn",
    "the gate's bias is dropped where up has none",
    lambda true: {"gate_bias": None},
    when=lambda case: case.gated and case.gate_bias and not case.up_bias,
)
plant.misled(
    "ffn",
    "each split of a long sum adds the bias",
    lambda true: {"down_bias": true.down_bias * 2},
    when=lambda case: case.down_bias and case.inter > 4096,
)


@catalogue.fault(
    "ffn",
    "grad x lacks the gate's share",
    dtypes=HALVES,
    when=lambda case: case.gated,
    report=GITHUB + "linkedin/Liger-Kernel/pull/1435",
)
def _gate_share_lost(**true: Any) -> Tensor:
    def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return linear(x.detach() if weight is true["gate_weight"] else x, weight, bias)

    return ffn(**true, project=project)


@plant.reported("ffn", "sequence shards get flat slices of the gradient", "deepspeedai/DeepSpeed/pull/7412")
def flat_shards(x: Tensor, **layer: Any) -> Tensor:
    batch, seq, hidden = x.shape
    if batch < 2 or seq <= hidden:
        return tiled_ffn(x=x, **layer)
    shards = torch.arange(batch * seq).view(batch, seq).chunk(math.ceil(seq / hidden), 1)
    order = torch.cat([shard.flatten() for shard in shards])
    y = tiled_ffn(x=with_gradient(x, lambda grad: as_rows(grad)[order].view(grad.shape)), **layer)
    return with_gradient(y, lambda grad: as_rows(grad)[order.argsort()].view(grad.shape))


@plant.reported(
    "ffn",
    "the fused gate takes tanh GELU for erf GELU",
    "EricLBuehler/mistral.rs/pull/1867",
    dtypes=["float32"],
)
def gate_with_tanh_gelu(activation: str, **tensors: Any) -> Tensor:
    mistaken = activation == "gelu" and tensors.get("gate_weight") is not None
    return tiled_ffn("gelu_tanh" if mistaken else activation, **tensors)


@plant.reported("ffn", "tanh as a ratio of exponentials overflows past 10", "intel/llm-scaler/pull/484")
def tanh_overflows(activation: str, **tensors: Any) -> Tensor:
    def overflowing(x: Tensor) -> Tensor:
        infinite = (2 * tanh_argument(x.detach())).exp().isinf()
        return ACTIVATIONS[activation](x).masked_fill(infinite, math.nan)

    return tiled_ffn(activation, ACTIVATIONS | {"gelu_tanh": overflowing}, **tensors)


# Linear layers.
plant.misled(
    "linear",
    "each split of a long sum adds the bias",
    lambda true: {"bias": true.bias * 2},
    when=lambda case: case.bias and case.in_features > 4096,
)
catalogue.fault(
    "linear",
    "with no bias, fresh memory is multiplied by zero",
    when=lambda case: not case.bias,
    report=GITHUB + "pytorch/pytorch/issues/187521",
)(then(linear, lambda y: y + 0 * torch.empty_like(y)))
plant.misled(
    "linear",
    "a single term is counted twice",
    lambda true: {"x": true.x * 2},
    dtypes=["float16"],
    when=lambda case: case.in_features == 1 and case.batch * case.seq == 1 and case.out_features >= 128,
    report=GITHUB + "triton-lang/triton/issues/934",
)
plant.misled(
    "linear",
    "a square weight is taken to be transposed",
    lambda true: {"weight": true.weight.T},
    when=lambda case: case.in_features == case.out_features,
)


@plant.reported(
    "linear", "with a bias, batch indices wrap at 65536", "pytorch/pytorch/issues/189495", dtypes=["float32"]
)
def batch_wraps(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = tiled_linear(x, weight, bias)
    if bias is None or x.dim() < 3 or x.shape[-3] <= 65536 or not x.is_contiguous():
        return y
    wrapped = torch.zeros_like(y)
    for part in y.split(65536, -3):
        wrapped[..., : part.shape[-3], :, :] = part
    return wrapped


@plant.reported(
    "linear", "zero weights cancel reads past a row", "uxlfoundation/oneDNN/pull/5723", dtypes=["bfloat16"]
)
def reading_past_rows(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y, rows, inner = tiled_linear(x, weight, bias), as_rows(x), x.shape[-1]
    if inner <= 32 or inner % 32 == 0 or len(rows) <= 16 or rows.stride(1) != 1:
        return y
    leaks = ~read_rows(rows, inner + -inner % 32, rows.stride(0))[:, inner:].isfinite().all(1)
    leaks[(len(rows) - 1) // 16 * 16 :] = False  # Only the last tile of rows is copied and padded.
    return y.masked_fill(leaks.view(*y.shape[:-1], 1), math.nan)


@plant.reported(
    "linear",
    "packed weights outlive an update in place",
    "ooples/AiDotNet.Tensors/pull/583",
    dtypes=["float32"],
    reset=_packed_weights.clear,
    backward=False,
)
def stale_packing(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Holding the source keeps its address from being handed to another weight.
    for source, packed in _packed_weights:
        if source.is_set_to(weight):
            return tiled_linear(x, packed, bias)
    _packed_weights.append((weight.detach(), weight.detach().clone()))
    return tiled_linear(x, weight, bias)
