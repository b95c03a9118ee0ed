"""Correct norms: in each style of arithmetic, as models write them, and as kernel libraries round."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import STYLES, Arithmetic, in_blocks, stored
from .._shared.functions import fma
from .._shared.fused import Backward, fused
from .._shared.sums import MOST_STEPS, lane_sum, parameter_sum
from .._shared.types import Kernel, Pair
from .kernels import CORRECT, layer_norm, of_wide_sum, tiled_add_rms_norm, tiled_layer_norm, tiled_rms_norm

catalogue = Catalogue()
eager = partial(catalogue.correct, name="eager steps", plain=True)

for name, ops in STYLES.items():
    for op, kernel in CORRECT.items():
        catalogue.correct(op, name)(partial(kernel, ops=ops))

catalogue.correct("rms_norm", "tiled squares, rounded before the weight")(tiled_rms_norm)
catalogue.correct("add_rms_norm", "tiled squares of the float32 sum")(tiled_add_rms_norm)
catalogue.correct("layer_norm", "tiled passes with a refined mean")(tiled_layer_norm)


@eager("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    wide = x.float()
    unit = (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)
    return ((weight.float() + weight_offset) * unit).to(x.dtype) if weight_offset else weight * unit


def _of_stored_sum(norm: Kernel, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Pair:
    total = x + residual
    return norm(total, weight, eps), total


@eager("add_rms_norm")
def _add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Pair:
    return _of_stored_sum(partial(_rms_norm, weight_offset=weight_offset), x, residual, weight, eps)


@eager("layer_norm")
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    wide = x.float()
    centred = wide - wide.mean(-1, keepdim=True)
    return (centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight + bias


class _RunningMean(Arithmetic):
    """Welford's update along the whole row, as ONNX Runtime's SkipLayerNormalization has it on the CPU."""

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, squares = np.zeros((2, *x.shape[:-1]), np.float32)
        for count, column in enumerate(x.detach().movedim(-1, 0).numpy(), 1):
            step = column - mean
            mean += step / count
            squares += step * (column - mean)
        return torch.from_numpy(mean)[..., None], torch.from_numpy(squares)[..., None] / x.shape[-1]


catalogue.correct("layer_norm", "one running mean")(partial(layer_norm, ops=_RunningMean()))


def welford_tree(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance: Welford's update within a thread, then Chan's merge between threads."""
    width = x.shape[-1]
    threads = max(8, 1 << (width // MOST_STEPS).bit_length())
    count = x.new_zeros(threads)
    mean = squares = x.new_zeros((*x.shape[:-1], threads))
    present = in_blocks(x.new_ones(width), threads)
    for value, live in zip(in_blocks(x, threads).unbind(-2), present, strict=True):
        count = count + live
        step = (value - mean) * live
        mean = mean + step / count.clamp(min=1)
        squares = squares + step * (value - mean)
    while len(count) > 1:
        (ours, theirs), (low, high) = count.chunk(2), mean.chunk(2, -1)
        count = ours + theirs
        step, share = high - low, theirs / count.clamp(min=1)
        # Apex weights both means instead, which can move the mean of a constant row.
        mean = low + step * share
        squares = torch.add(*squares.chunk(2, -1)) + step * step * (ours * share)
    return mean, squares / width


@catalogue.correct("layer_norm", "like Apex: Welford's tree, rounded before the weight")
def apex_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    def run(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        width = x.shape[-1]
        mean, variance = welford_tree(x.float())
        centred, inverse = x.float() - mean, (variance + eps).rsqrt()

        def backward(grad: Tensor) -> list[Tensor]:
            wide = grad.float()
            weighted = wide * weight.float()
            along = centred * inverse * lane_sum(weighted * centred * inverse)
            d_x = (width * weighted - lane_sum(weighted) - along) * (inverse / width)
            parts = d_x, parameter_sum(wide * centred * inverse, 16), parameter_sum(wide, 16)
            return [part.to(x.dtype) for part in parts]

        return fma(weight, (centred * inverse).to(x.dtype), bias).to(x.dtype), backward

    return fused(run, x, weight, bias)


@catalogue.correct("layer_norm", "like TransformerEngine: lane sums, rounded once")
def lane_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    def run(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        share = 1 / x.shape[-1]
        mean = lane_sum(x.float()) * share
        # TransformerEngine has no such correction, without which a large constant row misses zero.
        centred = x.float() - (mean + lane_sum(x.float() - mean) * share)
        inverse = (lane_sum(centred * centred) * share + eps).rsqrt()
        unit = centred * inverse

        def backward(grad: Tensor) -> list[Tensor]:
            wide = grad.float()
            weighted = wide * weight.float()
            along = fma(lane_sum(weighted * unit) * share, unit, lane_sum(weighted) * share)
            parts = (weighted - along) * inverse, parameter_sum(wide * unit, 128), parameter_sum(wide, 128)
            return [part.to(x.dtype) for part in parts]

        return fma(weight, unit, bias).to(x.dtype), backward

    return fused(run, x, weight, bias)


@catalogue.correct("rms_norm", "like Liger: the weight meets rounded values")
def llama_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """Liger's Llama mode: the weight meets rounded values, forward and backward."""

    def run(x: Tensor, weight: Tensor) -> tuple[Tensor, Backward]:
        wide, width = x.float(), x.shape[-1]
        inverse = (lane_sum(wide * wide) / width + eps).rsqrt()
        unit = (wide * inverse).to(x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            weighted = (grad * weight).float()
            along = inverse * inverse / width * lane_sum(weighted * wide) * wide
            d_weight = parameter_sum(grad.float() * unit.float(), 128)
            return [(inverse * weighted - inverse * along).to(x.dtype), d_weight.to(x.dtype)]

        return unit * weight, backward

    return fused(run, x, weight)


@catalogue.correct("rms_norm", "lane sums, one over the root, rounded once")
def single_rounding_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """Rounds once. x may be a float32 sum, of which the backward reads the copy in the weight's dtype."""

    def run(x: Tensor, weight: Tensor) -> tuple[Tensor, Backward]:
        wide, share = x.float(), 1 / x.shape[-1]
        inverse = 1 / (lane_sum(wide * wide) * share + eps).sqrt()

        def backward(grad: Tensor) -> list[Tensor]:
            unit, weighted = stored(x, weight.dtype) * inverse, grad.float() * weight.float()
            d_x = fma(-unit, lane_sum(unit * weighted) * share, weighted) * inverse
            return [d_x.to(x.dtype), parameter_sum(grad.float() * unit, 32).to(weight.dtype)]

        return (wide * inverse * weight.float()).to(weight.dtype), backward

    return fused(run, x, weight)


catalogue.correct("add_rms_norm", "like vLLM: the sum is rounded before its norm")(
    partial(_of_stored_sum, llama_rms_norm)
)
catalogue.correct("add_rms_norm", "forward from the float32 sum, backward from the stored one")(
    partial(of_wide_sum, single_rounding_rms_norm)
)
