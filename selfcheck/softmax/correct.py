"""Correct softmaxes and cross-entropy losses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import LOG2_E, STYLES
from .._shared.functions import fast_exp, fma, quintic_exp
from .._shared.fused import Backward, fused
from .._shared.sums import cut, lane_sum
from .kernels import (
    CORRECT,
    below_peak,
    cross_entropy,
    masked,
    peak_and_sum,
    tiled_cross_entropy,
    tiled_softmax,
)

catalogue = Catalogue()
eager = partial(catalogue.correct, name="eager steps", plain=True)
VOCABULARY_SHARDS = 4

for name, ops in STYLES.items():
    for op, kernel in CORRECT.items():
        catalogue.correct(op, name)(partial(kernel, ops=ops))

catalogue.correct("softmax", "online in base 2, backward from the stored result")(tiled_softmax)
catalogue.correct("cross_entropy", "online in base 2, recomputed backward")(tiled_cross_entropy)


@eager("softmax")
def _softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    scores = masked(x.float() * scale, mask)
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


@catalogue.correct("softmax", "online, in powers of two")
def _online_softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        wide, width = masked(x.float(), mask), x.shape[-1]
        top, total = peak_and_sum(wide, cut(width, math.ceil(width / 8)), scale)
        y = ((wide - top) * (scale * LOG2_E)).exp2() / total
        return y.to(x.dtype), lambda dy: [y * (dy - (dy * y).sum(-1, keepdim=True)) * scale]

    return fused(run, x)


@catalogue.correct("softmax", "like Megatron: scales first, warp sums, divides")
def warp_softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        weights = below_peak(x.float() * scale, mask).exp()
        y = (weights / lane_sum(weights)).to(x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            weighted = grad.float() * y.float()
            return [(fma(-y, lane_sum(weighted), weighted) * scale).to(x.dtype)]

        return y, backward

    return fused(run, x)


@catalogue.correct("softmax", "like oneDNN: quintic exp, vector sums, a reciprocal")
def vector_softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        weights = quintic_exp(below_peak(x, mask) * scale)
        y = (weights * lane_sum(weights, 64).reciprocal()).to(x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            wide = grad.float()
            return [((wide - lane_sum(wide * y.float(), 64)) * y.float() * scale).to(x.dtype)]

        return y, backward

    return fused(run, x)


@eager("cross_entropy")
def _cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    logs = logits.float().log_softmax(-1)
    loss = F.nll_loss(logs, target, ignore_index=ignore_index, reduction="none")
    if label_smoothing:
        loss = torch.lerp(loss, -logs.mean(-1), label_smoothing)
    return loss * (target != ignore_index)


@catalogue.correct("cross_entropy", "slope stored by the forward")
def _stored_slope(logits: Tensor, **others: Any) -> Tensor:
    def run(logits: Tensor) -> tuple[Tensor, Backward]:
        with torch.enable_grad():
            leaf = logits.detach().requires_grad_()
            loss = cross_entropy(leaf, **others)
            (slope,) = torch.autograd.grad(loss, leaf, torch.ones_like(loss))
        return loss, lambda dy: [slope * dy[:, None]]

    return fused(run, logits)


def sharded_distribution(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """The log of each row's sum, and its probabilities. Each rank sums its share of the vocabulary."""
    weights = shifted.exp()
    first, *rest = (lane_sum(shard) for shard in weights.chunk(VOCABULARY_SHARDS, 1))
    total = sum(rest, first)
    return total.log(), weights / total


def logarithmic_distribution(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """The same from a log-softmax, whose backward exponentiates its result."""
    log_sum = lane_sum(fast_exp(shifted)).log()
    return log_sum, fast_exp(shifted - log_sum)


def _loss(name: str, distribution: Callable[[Tensor], tuple[Tensor, Tensor]]) -> None:
    @catalogue.correct("cross_entropy", name)
    def kernel(
        logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
    ) -> Tensor:
        ignored = (target == ignore_index)[:, None]
        column, classes = target[:, None].masked_fill(ignored, 0), logits.shape[1]

        def run(logits: Tensor) -> tuple[Tensor, Backward]:
            shifted = below_peak(logits)
            log_sum, probabilities = distribution(shifted)
            loss = log_sum - shifted.gather(1, column)
            if label_smoothing:
                # Megatron takes the log of the probabilities here, which fails once one underflows.
                uniform = lane_sum(log_sum - shifted) / classes
                loss = (1 - label_smoothing) * loss + label_smoothing * uniform

            def backward(grad: Tensor) -> list[Tensor]:
                slope = probabilities.scatter_add(1, column, torch.full_like(loss, label_smoothing - 1))
                d_logits = (slope - label_smoothing / classes) * grad[:, None]
                return [d_logits.masked_fill(ignored, 0.0).to(logits.dtype)]

            return loss.masked_fill(ignored, 0.0).squeeze(1), backward

        return fused(run, logits)


_loss("like Megatron: vocabulary shards, saved probabilities", sharded_distribution)
_loss("a float32 log-softmax, exponentiated for the backward", logarithmic_distribution)
