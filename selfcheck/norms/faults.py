"""Faults in norms."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic, in_blocks, stored
from .._shared.fused import fused
from .._shared.memory import as_rows, read_with
from .._shared.planting import Planter, given, is_short, with_gradient, with_values, without_low_bits
from .._shared.sums import row_mean, row_sum
from .._shared.types import HALVES
from .kernels import (
    CORRECT,
    add_rms_norm,
    layer_norm,
    rms_norm,
    tiled_add_rms_norm,
    tiled_layer_norm,
    tiled_norm,
    tiled_rms_norm,
)

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)


class EpsOutside(Arithmetic):
    def rsqrt(self, x: Tensor) -> Tensor:
        return 1 / (x.sqrt() + 1e-6)


class PaddedWidth(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x, axis) * (x.shape[-1] / (x.shape[-1] + -x.shape[-1] % 8) if axis == -1 else 1)


class Unbiased(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.mean(-1, keepdim=True), x.var(-1, keepdim=True)


class OnePass(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = x.mean(-1, keepdim=True)
        return mean, (x.square().mean(-1, keepdim=True) - mean.square()).clamp_min(0)


class NarrowMean(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = stored(x.mean(-1, keepdim=True), torch.bfloat16)
        return mean, (x - mean).square().mean(-1, keepdim=True)


class RoughRoot(Arithmetic):
    def rsqrt(self, x: Tensor) -> Tensor:
        return without_low_bits(x.rsqrt(), 9)


for op in ("add_rms_norm", "layer_norm", "rms_norm"):
    catalogue.fault(op, "eps is added outside the root")(
        given(CORRECT[op], lambda true: {"eps": 0, "ops": EpsOutside()})
    )
    catalogue.fault(op, "the mean is over the padded width")(partial(CORRECT[op], ops=PaddedWidth()))
    plant.misled(op, "eps is always 1e-6", lambda true: {"eps": 1e-6})
    plant.misled(op, "eps is stored in float16", lambda true: {"eps": float(torch.tensor(true.eps).half())})
    plant.backward_misled(op, "the backward leaves eps out", lambda true: {"eps": 1e-30})
catalogue.fault("layer_norm", "the variance is unbiased", when=lambda case: case.hidden >= 32)(
    partial(layer_norm, ops=Unbiased())
)
# bfloat16 has too few digits to hold values whose variance float32 would lose.
catalogue.fault("layer_norm", "the variance is E[x²] - E[x]²", dtypes=["float32", "float16"])(
    partial(layer_norm, ops=OnePass())
)
catalogue.fault("layer_norm", "the mean is stored in bfloat16")(partial(layer_norm, ops=NarrowMean()))
catalogue.fault("rms_norm", "rsqrt is good to 14 bits", dtypes=["float32"], when=is_short)(
    partial(rms_norm, ops=RoughRoot())
)


@plant.reported("rms_norm", "many narrow rows swap their backward corrections", "BobMcDear/attorch/issues/17")
def corrections_by_column(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    def project(terms: Tensor) -> Tensor:
        means, width = row_mean(terms), terms.shape[-1]
        if width >= 64 or means.numel() < 1024:
            return means
        source = torch.arange(means.numel())[:, None] // width * width + torch.arange(width)
        return means.flatten()[source.clamp(max=means.numel() - 1)].view(terms.shape)

    return tiled_norm(x, weight, None, eps, project)


@plant.reported("rms_norm", "odd rows store into the next row", "ROCm/aiter/issues/5044", dtypes=HALVES)
def storing_past_odd_rows(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    y, width = tiled_rms_norm(x, weight, eps), x.shape[-1]
    if width % 2 == 0 or width > 8192:
        return y
    # Modelled: the stray store always wins its race, and the weight past the end reads as zero.
    position = torch.arange(y.numel()).view(y.shape)
    return y.masked_fill((position % width == 0) & (position > 0), 0)


@plant.reported(
    "rms_norm", "the weight's gradient loses a partial block of rows", "BobMcDear/attorch/issues/18"
)
def floored_gradient_blocks(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows = as_rows(x)
    block = min(1 << max(len(rows) // 1024 - 1, 0).bit_length(), 128) if x.shape[-1] < 64 else 1
    lost = len(rows) % block
    if not lost:
        return tiled_rms_norm(x, weight, eps)
    parts = tiled_rms_norm(rows[:-lost], weight, eps), tiled_rms_norm(rows[-lost:], weight.detach(), eps)
    return torch.cat(parts).view(x.shape)


@catalogue.fault("add_rms_norm", "the sum's own upstream gradient is dropped")
def _sum_without_gradient(**true: Any) -> tuple[Tensor, Tensor]:
    y, total = add_rms_norm(**true)
    return y, with_gradient(total, torch.zeros_like)


@plant.reported("add_rms_norm", "the residual is read with x's row stride", "NVIDIA/TensorRT-LLM/pull/14810")
def shared_row_stride(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    width = x.shape[-1]
    ours, theirs = (part.detach().reshape(-1, width) for part in (x, residual))
    ours, theirs = (part if part.stride(1) == 1 else part.contiguous() for part in (ours, theirs))
    if len(ours) > 1 and ours.stride(0) != theirs.stride(0):
        read = read_with(theirs, (ours.stride(0), 1))
        residual = read.view(x.shape) + (residual - residual.detach())
    return tiled_add_rms_norm(x, residual, weight, eps)


@plant.reported("add_rms_norm", "warps of 64 are numbered as warps of 32", "vllm-project/vllm/pull/3321")
def misnumbered_warps(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total, width = x.float() + residual.float(), x.shape[-1]
    warps = in_blocks(in_blocks(total.square(), min(width, 1024)).sum(-2), 64).sum(-1)
    # Modelled: each warp fills two slots, and the last step reads one slot for each warp.
    squares = warps[..., torch.arange(warps.shape[-1]) // 2].sum(-1, keepdim=True)
    return (total * (squares / width + eps).rsqrt() * weight.float()).to(x.dtype), total.to(x.dtype)


@plant.reported(
    "add_rms_norm",
    "three pipeline stages suit only 4 tiles",
    "vllm-project/vllm/pull/44692",
    dtypes=["bfloat16"],
)
def pipelined_squares(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
    y, total = tiled_add_rms_norm(x, residual, weight, eps)
    width = x.shape[-1]
    if width % 1024 or width in (1024, 4096) or x.numel() < 512 * width:
        return y, total
    # The report gives the sizes and not the miscompiled loop. Here the sum misses its last tile.
    inverse = (total[..., :-1024].float().square().sum(-1, keepdim=True) / width + eps).rsqrt()
    return with_values(y, lambda _: (total * inverse * weight).to(x.dtype)), total


@plant.reported(
    "layer_norm",
    "wide rows keep one block of a backward sum",
    "tenstorrent/tt-metal/pull/53215",
    dtypes=["float32", "float16"],
)
def last_block_only(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """The report's path starts where a row outgrows on-chip memory; here that is past 4096."""

    def project(terms: Tensor) -> Tensor:
        width = terms.shape[-1]
        return row_sum(terms[..., -128:]) / width if width > 4096 else row_mean(terms)

    return tiled_norm(x, weight, bias, eps, project)


@plant.reported("layer_norm", "the backward takes axis 0 for the rows", "flagos-ai/FlagGems/issues/5392")
def two_axis_backward(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    count, width = len(x), x.shape[-1]
    if x.numel() <= count * width:
        return tiled_layer_norm(x, weight, bias, eps)

    def backward(grad: Tensor) -> list[Tensor]:
        variance, mean = torch.var_mean(as_rows(x.float())[:count], 1, correction=0, keepdim=True)
        inverse, upstream = (variance + eps).rsqrt(), grad.float().reshape(count, -1)
        unit = (x.float().reshape(count, -1) - mean) * inverse
        weighted = upstream * F.pad(weight.float(), (0, unit.shape[1] - width))
        along = weighted.mean(1, keepdim=True) + unit * (weighted * unit).mean(1, keepdim=True)
        d_x = ((weighted - along) * inverse).reshape(x.shape)
        return [part.to(x.dtype) for part in (d_x, (upstream * unit).sum(0)[:width], upstream.sum(0)[:width])]

    return fused(lambda *_: (tiled_layer_norm(x, weight, bias, eps), backward), x, weight, bias)
