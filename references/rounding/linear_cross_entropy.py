"""How correct kernels round a loss that is fused with its projection."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32, nearly_constant, rounding_error

# The backward may start from stored logits and a log-sum-exp of unrounded ones, as far as that is harmless.
_RESTORABLE_LOGIT = 16.0
# The weight's gradient may be stored after each chunk of rows, if there are no more chunks than this.
_STORED_CHUNKS = 32


class _MeanLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, target: Tensor, softcap: float | None) -> Tensor:
        logits = x @ weight.T
        ctx.squashed = None
        if softcap is not None:
            ctx.squashed = (logits / softcap).tanh()
            with in_float32():
                # A fast tanh's error is smooth, so rows that are alike share it.
                ctx.squashed = ctx.squashed + rounding_error(torch.full_like(logits[:1], 2))
            logits = ctx.squashed * softcap
        top = logits.amax(-1, keepdim=True)
        with in_float32():
            shifted = logits - top
            # The log-sum-exp may be formed at the logits' own size.
            log_total = shifted.exp().sum(-1, keepdim=True).log() + rounding_error(top)
        ctx.operands, ctx.forward_steps = (x, weight, target), (logits, shifted, log_total)
        losses = log_total - shifted.gather(1, target[:, None])
        # A row's total may be stored before its log is taken.
        losses = losses + rounding_error(torch.full_like(losses, 0.5))
        with in_float32():
            total = losses.sum()
        return (total + rounding_error(total)) / len(x)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (x, weight, target), (logits, shifted, log_total) = ctx.operands, ctx.forward_steps
        restored = rounding_error(logits.clamp(-_RESTORABLE_LOGIT, _RESTORABLE_LOGIT))
        with in_float32():
            shifted = shifted + restored
        # A probability's own rounding, and that of its row's total.
        slope = (shifted - (log_total + rounding_error(torch.ones_like(log_total)))).exp()
        slope = slope - slope.new_zeros(len(x), len(weight)).scatter_(1, target[:, None], 1.0)
        if ctx.squashed is not None:
            slope = slope * (1 - ctx.squashed * ctx.squashed)
        # Most kernels store the gradients first and scale them later, which magnifies what underflows.
        upstream = float(upstreams[0])
        magnified = max(1.0, abs(upstream))
        # A loss in x's dtype gets its upstream gradient in that dtype, and may divide it there.
        share = slope.new_full((), upstream / magnified)
        slope = slope * ((share + rounding_error(share)) / len(x))
        # Small probabilities all underflow in one direction.
        slope = slope + rounding_error(slope.new_zeros(())).clamp(-slope.abs(), slope.abs())
        of_x, of_weight = slope @ weight, slope.T @ x
        with in_float32(), estimating():
            partial_sums = (slope.square().T @ x.square() + of_weight.square()).abs().sqrt()
        of_weight = of_weight + rounding_error(partial_sums) * (math.sqrt(min(len(x), _STORED_CHUNKS)) / 2)
        # Some kernels add up the targets' rows apart from the softmax's, and the two long sums then cancel.
        with in_float32(), estimating():
            counts = target.bincount(minlength=len(weight))[:, None]
            squares, sums = (torch.zeros_like(weight).index_add_(0, target, each) for each in (x.square(), x))
            # A channel that is the same in every row rounds in the same way in every step.
            growth = (0.25 * (counts * nearly_constant(x, 0, within=2.0**-13))).clamp_min(1)
            size = ((squares * counts).sqrt() * growth).maximum(sums.abs() * counts.sqrt() / 2)
            apart = rounding_error(size * (share.abs() / len(x)))
        of_weight = of_weight + apart
        return of_x * magnified, of_weight * magnified, None, None


def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int = -100, softcap: float | None = None
) -> Tensor:
    counted = target != ignore_index
    loss: Tensor = _MeanLoss.apply(x[counted], weight, target[counted], softcap)  # type: ignore[no-untyped-call]
    return loss
