"""How correct kernels round a cross entropy.

A term of the form `t - t.detach()` is zero, and moves only gradients.
"""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import gradient_error, in_float32, rounding_error

from .._scores import ROUNDABLE_LOGIT


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    counted = target != ignore_index
    top = logits.detach().amax(-1, keepdim=True)
    # The probabilities and the one-hot term may each be rounded before they meet in the gradient.
    for_total, for_target = gradient_error(logits), gradient_error(logits)
    stored_slope = _stored_slope_error(logits) if logits.requires_grad else 0
    with in_float32():
        log_total = (for_total - top).exp().sum(-1).log()
        # A log-sum-exp that is rounded at the logits' size moves the loss, and scales the probabilities.
        slack = rounding_error(top[:, 0].abs().clamp_max(ROUNDABLE_LOGIT) + log_total)
        scaling = slack
        if label_smoothing:
            # A log-softmax's backward adds up the smoothed targets, and like terms all round the same way.
            scaling = slack + rounding_error(torch.full_like(slack, logits.shape[1] / 32))
        log_total = log_total + slack + scaling * (log_total - log_total.detach())
        # Differentiating the subtracted maximum leaves 1 - sum(probabilities) on the largest logit.
        largest = logits.amax(-1)
        log_total = log_total + (largest - top[:, 0]) * rounding_error(torch.full_like(largest, 2))
        shifted = for_target - top
        picked = shifted.gather(1, target.where(counted, 0)[:, None])[:, 0]
        if label_smoothing:
            # Summed at their own size too, as far as that is harmless.
            centre = top.clamp(-ROUNDABLE_LOGIT, ROUNDABLE_LOGIT)
            mean = (shifted + centre).mean(-1) - centre[:, 0]
            # Or as log-probabilities, or below the maximum: each offset makes a running sum drift anew.
            below, offset = shifted.detach(), log_total.detach()
            mean = mean + ((below - offset[:, None]).mean(-1) + offset - below.mean(-1))
            picked = picked * (1 - label_smoothing) + mean * label_smoothing
        return (log_total - picked + stored_slope).where(counted, 0)


def _stored_slope_error(logits: Tensor) -> Tensor:
    """Zeros, whose gradient is the underflow of a slope that is stored before the upstream one scales it."""
    finite = logits.clamp_min(torch.finfo(logits.dtype).min)
    underflow = rounding_error(torch.zeros_like(logits))
    with in_float32():
        return ((finite - finite.detach()) * underflow).sum(-1)
