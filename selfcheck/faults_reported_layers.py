"""Faults from public bug reports on layers, losses, experts and quantisation, written blind to the suite.

Each keeps its report's trigger and is right elsewhere. "Modelled" marks wrong values that the report
leaves unexplained. Memory that a kernel left unwritten holds zeros.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import correct_unseen as right
from ._arithmetic import fused, in_blocks
from ._memory import as_rows, read_rows
from ._planting import HALVES, from_github, with_gradient

catalogue = Catalogue()
reported = from_github(catalogue)
FLOAT32, BFLOAT16 = ("float32",), ("bfloat16",)
_packed_weights: list[tuple[Tensor, Tensor]] = []


@reported("ffn", "sequence shards get flat slices of the gradient", "deepspeedai/DeepSpeed/pull/7412")
def flat_shards(x: Tensor, **layer: Any) -> Tensor:
    batch, seq, hidden = x.shape
    if batch < 2 or seq <= hidden:
        return right.ffn(x=x, **layer)
    shards = torch.arange(batch * seq).view(batch, seq).chunk(math.ceil(seq / hidden), 1)
    order = torch.cat([shard.flatten() for shard in shards])
    y = right.ffn(x=with_gradient(x, lambda grad: as_rows(grad)[order].view(grad.shape)), **layer)
    return with_gradient(y, lambda grad: as_rows(grad)[order.argsort()].view(grad.shape))


@reported(
    "ffn", "the fused gate takes tanh GELU for erf GELU", "EricLBuehler/mistral.rs/pull/1867", dtypes=FLOAT32
)
def gate_with_tanh_gelu(activation: str, **tensors: Any) -> Tensor:
    mistaken = activation == "gelu" and tensors.get("gate_weight") is not None
    return right.ffn("gelu_tanh" if mistaken else activation, **tensors)


@reported("activation", "work groups must be a power of two", "vllm-project/vllm-xpu-kernels/pull/464")
def uneven_work_group(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    y = right.activation(x, kind, gated)
    width, vector = y.shape[-1], 16 // x.element_size()
    if not gated or kind == "relu" or width % vector or width // vector >= 1024:
        return y
    # Modelled: the work items past the largest power of two store nothing.
    working = 1 << ((width // vector).bit_length() - 1)
    return y.masked_fill(torch.arange(width) >= working * vector, 0)


@reported("activation", "vector tanh divides inf by inf", "opencv/opencv/pull/28836", dtypes=FLOAT32)
def overflowing_tanh(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    y = right.activation(x, kind, gated)
    if kind != "gelu_tanh":
        return y
    overflows = (2 * right.tanh_argument(x[..., : y.shape[-1]])).exp().isinf()
    in_vector = torch.arange(y.numel()).view(y.shape) < y.numel() // 8 * 8
    return y.masked_fill(overflows & in_vector, math.nan)


@reported("activation", "SiLU's gradient ignores a permuted layout", "pytorch/pytorch/issues/175188")
def gradient_in_logical_order(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    shape, strides = x.shape, x.stride()
    permuted = not x.is_contiguous() and torch.empty_like(x).stride() == strides
    if kind == "silu" and not gated and permuted:
        x = with_gradient(x, lambda grad: grad.contiguous().as_strided(shape, strides))
    return right.activation(x, kind, gated)


@reported("linear", "zero weights cancel reads past a row", "uxlfoundation/oneDNN/pull/5723", dtypes=BFLOAT16)
def reading_past_rows(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y, rows, inner = right.linear(x, weight, bias), as_rows(x), x.shape[-1]
    if inner <= 32 or inner % 32 == 0 or len(rows) <= 16 or rows.stride(1) != 1:
        return y
    leaks = ~read_rows(rows, inner + -inner % 32, rows.stride(0))[:, inner:].isfinite().all(1)
    leaks[(len(rows) - 1) // 16 * 16 :] = False  # Only the last tile of rows is copied and padded.
    return y.masked_fill(leaks.view(*y.shape[:-1], 1), math.nan)


@reported(
    "linear",
    "packed weights outlive an update in place",
    "ooples/AiDotNet.Tensors/pull/583",
    dtypes=FLOAT32,
    reset=_packed_weights.clear,
    backward=False,
)
def stale_packing(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Holding the source keeps its address from being handed to another weight.
    for source, packed in _packed_weights:
        if source.is_set_to(weight):
            return right.linear(x, packed, bias)
    _packed_weights.append((weight.detach(), weight.detach().clone()))
    return right.linear(x, weight, bias)


@reported("rms_norm", "odd rows store into the next row", "ROCm/aiter/issues/5044", dtypes=HALVES)
def storing_past_odd_rows(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    y, width = right.rms_norm(x, weight, eps), x.shape[-1]
    if width % 2 == 0 or width > 8192:
        return y
    # Modelled: the stray store always wins its race, and the weight past the end reads as zero.
    position = torch.arange(y.numel()).view(y.shape)
    return y.masked_fill((position % width == 0) & (position > 0), 0)


@reported("rms_norm", "the weight's gradient loses a partial block of rows", "BobMcDear/attorch/issues/18")
def floored_gradient_blocks(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows = as_rows(x)
    block = min(1 << max(len(rows) // 1024 - 1, 0).bit_length(), 128) if x.shape[-1] < 64 else 1
    lost = len(rows) % block
    if not lost:
        return right.rms_norm(x, weight, eps)
    parts = right.rms_norm(rows[:-lost], weight, eps), right.rms_norm(rows[-lost:], weight.detach(), eps)
    return torch.cat(parts).view(x.shape)


@reported("add_rms_norm", "warps of 64 are numbered as warps of 32", "vllm-project/vllm/pull/3321")
def misnumbered_warps(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total, width = x.float() + residual.float(), x.shape[-1]
    warps = in_blocks(in_blocks(total.square(), min(width, 1024)).sum(-2), 64).sum(-1)
    # Modelled: each warp fills two slots, and the last step reads one slot for each warp.
    squares = warps[..., torch.arange(warps.shape[-1]) // 2].sum(-1, keepdim=True)
    return (total * (squares / width + eps).rsqrt() * weight.float()).to(x.dtype), total.to(x.dtype)


@reported("layer_norm", "the backward takes axis 0 for the rows", "flagos-ai/FlagGems/issues/5392")
def two_axis_backward(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    count, width = len(x), x.shape[-1]
    if x.numel() <= count * width:
        return right.layer_norm(x, weight, bias, eps)

    def backward(grad: Tensor) -> list[Tensor]:
        variance, mean = torch.var_mean(as_rows(x.float())[:count], 1, correction=0, keepdim=True)
        inverse, upstream = (variance + eps).rsqrt(), grad.float().reshape(count, -1)
        unit = (x.float().reshape(count, -1) - mean) * inverse
        weighted = upstream * F.pad(weight.float(), (0, unit.shape[1] - width))
        along = weighted.mean(1, keepdim=True) + unit * (weighted * unit).mean(1, keepdim=True)
        d_x = ((weighted - along) * inverse).reshape(x.shape)
        return [part.to(x.dtype) for part in (d_x, (upstream * unit).sum(0)[:width], upstream.sum(0)[:width])]

    return fused(lambda *_: (right.layer_norm(x, weight, bias, eps), backward), x, weight, bias)


def normalised_over(counted: Tensor, y: Tensor) -> Tensor:
    """Probabilities whose denominator holds only the counted columns."""
    return (y.float() / (y.float() * counted).sum(-1, keepdim=True)).to(y.dtype)


@reported(
    "softmax", "short masked rows load four and reduce fewer", "NVIDIA/Megatron-LM/issues/132", dtypes=HALVES
)
def vectors_wider_than_the_loop(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    y, width = right.softmax(x, scale, mask), x.shape[-1]
    if mask is None or width > 64:
        return y
    return normalised_over(torch.arange(width) % 4 < math.ceil(width / 32), y)


@reported(
    "softmax", "bands of widths just past a power of two", "intel/torch-xpu-ops/issues/4772", dtypes=FLOAT32
)
def broken_bands(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    y, width = right.softmax(x, scale, mask), x.shape[-1]
    for power, last in ((256, 384), (512, 896), (1024, 1400)):
        if power < width <= last:
            # Modelled: the reduction stops at the power of two.
            return normalised_over(torch.arange(width) < power, y)
    return y


@reported("cross_entropy", "a first block of -inf poisons the sum", "Dao-AILab/flash-attention/issues/1930")
def unguarded_first_block(logits: Tensor, target: Tensor, ignore_index: int = -100, **options: Any) -> Tensor:
    poisoned = logits[:, :16384].isneginf().all(1) & (target != ignore_index)
    return right.cross_entropy(logits, target, ignore_index, **options).masked_fill(poisoned, math.nan)


@reported("cross_entropy", "the backward stores its result in the logits", "unslothai/unsloth/issues/5002")
def gradient_over_logits(logits: Tensor, target: Tensor, **options: Any) -> Tensor:
    def overwrite(grad: Tensor) -> Tensor:
        # Through `data`, since a device kernel's store escapes autograd's version counter too.
        logits.data[torch.arange(len(logits))] = grad
        return grad

    return right.cross_entropy(with_gradient(logits, overwrite), target, **options)


@reported("moe_topk", "top-1 weights are renormalised across tokens", "databricks/megablocks/pull/87")
def squeezed_top_one(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    if k > 1 or not renormalize:
        return right.moe_topk(logits, k, renormalize)
    weights, ids = right.moe_topk(logits, k)
    return weights / weights.sum(), ids


@reported(
    "grouped_linear",
    "an idle expert's gradient is never written",
    "meta-pytorch/MSLK/pull/158",
    dtypes=BFLOAT16,
)
def unwritten_idle_experts(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    if len(x):  # Without any tokens the buffer is zeroed.
        idle = (group_sizes == 0)[:, None, None]
        weight = with_gradient(weight, lambda grad: grad.masked_fill(idle, math.nan))
    return right.grouped_linear(x, weight, group_sizes)


@reported("grouped_linear", "the count of remaining rows has 16 bits", "ml-explore/mlx/pull/3922")
def short_row_bound(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    y = right.grouped_linear(x, weight, group_sizes)
    if len(x) % 64 == 0:
        return y
    remaining = len(x) - torch.arange(len(x)) // 32 * 32
    return y.masked_fill(remaining.to(torch.int16)[:, None] < 0, 0)


@reported("quantize", "the scalar path's peak forgets abs", "ModelTC/LightLLM/pull/943", dtypes=BFLOAT16)
def signed_peak(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    if to == torch.int8 or x.shape[-1] % 8 == 0:
        return right.quantize(x, to)
    return right.encode(x, x.float().amax(-1), to)


@reported("quantize", "a zero row divides 0 by 0 in float8", "pytorch/ao/issues/4713")
def unguarded_zero_scale(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    codes, scale = right.quantize(x, to)
    if to == torch.int8:
        return codes, scale
    return codes.float().masked_fill(scale[..., None] == 0, math.nan).to(to), scale


@reported("scaled_linear", "split-K parts overlap by a partial tile", "ROCm/aiter/issues/5286")
def overlapping_splits(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    inner = x.shape[1]
    part = math.ceil(inner / 8)
    if x.dtype == torch.int8 or len(x) > 8 or part % 128 == 0:
        return right.scaled_linear(x, weight, **epilogue)
    visits = torch.zeros(inner)
    for start in range(0, inner, part):
        visits[start : start + part + -part % 128] += 1
    return right.scaled_linear(x.float() * visits, weight, **epilogue)


@reported("scaled_linear", "negating -128 gives -128", "ggml-org/ggml/issues/1393")
def sign_moved_in_int8(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    if x.dtype != torch.int8:
        return right.scaled_linear(x, weight, **epilogue)
    # The weight's sign moves onto x, so that the weight can be the unsigned operand.
    positive, negative = weight.double().clamp(min=0), (-weight.double()).clamp(min=0)
    return right.dequantize(x.double() @ positive.T + (-x).double() @ negative.T, **epilogue)
