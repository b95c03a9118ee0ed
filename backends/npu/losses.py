"""Cross-entropy, of logits and of a linear layer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import function
from .._shared.vendor_library import require


def note_negative_targets(target: Tensor) -> None:
    if (target < 0).any():
        assume("a negative ignore_index counts, as in CANN's source; the manual says that it does not")


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    """The kernel gives the loss in the logits' dtype. The op asks for float32, so the logits are widened."""
    kernel = function("npu_cross_entropy_loss")
    rows, classes = logits.shape
    require(0 < rows <= 200000, "npu_cross_entropy_loss takes 1 to 200000 rows")
    require(
        ignore_index < classes, "npu_cross_entropy_loss needs an ignore_index below the number of classes"
    )
    require(label_smoothing < 1, "npu_cross_entropy_loss needs label smoothing below 1")
    require(
        not (label_smoothing and logits.requires_grad),
        "npu_cross_entropy_loss has no gradient with label smoothing",
    )
    loss: Tensor = kernel(
        logits.float(), target, reduction="none", ignore_index=ignore_index, label_smoothing=label_smoothing
    )[0]
    return loss


class _RowLosses(torch.autograd.Function):
    """torch_npu's three kernels for a vocabulary that is split over ranks, on one that is whole."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        statistics = function("npu_fused_linear_online_max_sum")
        peak, total, predicted, outside, local, _ = statistics(x, weight, target, 0, len(weight) - 1)
        ctx.save_for_backward(x, weight, outside, local, peak, total)
        loss: Tensor = function("npu_fused_cross_entropy_loss_with_max_sum")(peak, total, predicted)[0]
        return loss

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, outside, local, peak, total = ctx.saved_tensors
        require(len(weight) >= 128, "the fused loss has no backward for fewer than 128 classes")
        kernel = function("npu_fused_linear_cross_entropy_loss_with_max_sum_backward")
        x_grad, weight_grad = kernel(
            grad.contiguous(), x, weight, outside, local, logits_max=peak, sum_exp_logits=total
        )
        return x_grad, weight_grad, None


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor, ignore_index: int = -100) -> Tensor:
    """The kernels stop at each row's loss. Their caller takes the mean, as in Megatron."""
    require(x.shape[1] <= 65534, "the fused loss takes widths up to 65534")
    operands = (each.contiguous() for each in (x, weight, target))
    losses: Tensor = _RowLosses.apply(*operands)  # type: ignore[no-untyped-call]
    ignored = target == ignore_index
    return losses.masked_fill(ignored, 0).sum() / (~ignored).sum()
