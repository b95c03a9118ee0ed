"""Correct AdamW steps. They differ in the order of the terms, and in how exact the scalars are."""

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE
from .kernels import Results, adamw

catalogue = Catalogue()
catalogue.correct("adamw", "scalars in float64, new tensors", plain=True)(adamw)


def _in_float32(*scalars: float) -> tuple[Tensor, ...]:
    return torch.tensor(scalars, dtype=torch.float32).unbind()


@catalogue.correct("adamw", "like Apex: float32 scalars, and the decay as a part of the step")
def _one_step(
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
) -> Results:
    (first, second), wide, grad = _in_float32(beta1, beta2), param.float(), grad.float()
    exp_avg.mul_(first).add_((1 - first) * grad)
    exp_avg_sq.mul_(second).add_((1 - second) * grad * grad)
    direction = exp_avg / (1 - first**step) / ((exp_avg_sq / (1 - second**step)).sqrt() + eps)
    return param.copy_(wide - lr * (direction + weight_decay * wide)), exp_avg, exp_avg_sq


@catalogue.correct("adamw", "interpolated moments, corrections folded into lr and eps, approximate functions")
def _folded(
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
) -> Results:
    ops, wide, grad = APPROXIMATE, param.float(), grad.float()
    exp_avg = exp_avg + (grad - exp_avg) * (1 - beta1)
    exp_avg_sq = exp_avg_sq + (grad * grad - exp_avg_sq) * (1 - beta2)
    first, second = (1 - ops.exp(step * ops.log(beta)) for beta in _in_float32(beta1, beta2))
    root = second.sqrt()
    change = lr * root / first * exp_avg * ops.reciprocal(exp_avg_sq.sqrt() + eps * root)
    return (wide - lr * weight_decay * wide - change).to(param.dtype), exp_avg, exp_avg_sq
