"""The correct AdamW that faults are planted in."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.types import Kernel

Results = tuple[Tensor, Tensor, Tensor]


def corrections(step: int, beta1: float, beta2: float) -> tuple[float, float]:
    return 1 - beta1**step, 1 - beta2**step


def denominator(exp_avg_sq: Tensor, correction: float, eps: float) -> Tensor:
    root: Tensor = exp_avg_sq.sqrt() / correction**0.5 + eps
    return root


def stepped(param: Tensor, direction: Tensor, lr: float, weight_decay: float) -> Tensor:
    return param.float() * (1 - lr * weight_decay) - lr * direction


def adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    corrections: Callable[..., tuple[float, float]] = corrections,
    denominator: Callable[..., Tensor] = denominator,
    stepped: Callable[..., Tensor] = stepped,
    square: Callable[[Tensor], Tensor] = lambda grad: torch.square(grad.float()),
) -> Results:
    exp_avg = beta1 * exp_avg + (1 - beta1) * grad.float()
    exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * square(grad).float()
    first, second = corrections(step, beta1, beta2)
    direction = exp_avg / first / denominator(exp_avg_sq, second, eps)
    return stepped(param, direction, lr, weight_decay).to(param.dtype), exp_avg, exp_avg_sq


CORRECT: dict[str, Kernel] = {"adamw": adamw}
OPERANDS = {"adamw": "grad exp_avg exp_avg_sq param"}
FORWARD_ONLY: tuple[str, ...] = ("adamw",)
