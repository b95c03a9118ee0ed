"""How correct kernels round AdamW's step: in float32, scalars included."""

from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import rounding_error

from .._storage import FLOAT32_UNIT, FLUSHED


def moving_average(old: Tensor, new: Tensor, beta: float) -> Tensor:
    # Where beta is rounded before 1 - beta is formed, that difference is off by far more than its last place.
    return old + (new - old) * (1 - beta + rounding_error(old.new_full((), beta)))


def _correction(beta: float, step: int) -> tuple[float, float]:
    """1 - beta^step, and how far off it is from a rounded beta and a fast exp2(step · log2(beta))."""
    power = beta**step
    units = 2 + (power and power * (8 + 4 * step * (1 - math.log(beta))))
    return 1 - power, units * FLOAT32_UNIT


def float32_slack(
    new_avg: Tensor,
    new_avg_sq: Tensor,
    *,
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
) -> Tensor:
    """The most that float32 can move the new parameter, if every error lengthens the step."""
    (first, first_error), (second, second_error) = _correction(beta1, step), _correction(beta2, step)
    length = new_avg.abs() / first / ((new_avg_sq / second).sqrt() + eps)
    most_avg = new_avg.abs() + 4 * FLOAT32_UNIT * (exp_avg.abs() + grad.abs())
    least_avg_sq = (new_avg_sq - 4 * FLOAT32_UNIT * (exp_avg_sq + grad.square()) - FLUSHED).clamp_min(0)
    longest = most_avg / (first - first_error) / ((least_avg_sq / (second + second_error)).sqrt() + eps)
    return lr * (longest * (1 + 24 * FLOAT32_UNIT) - length) + 4 * FLOAT32_UNIT * param.abs()
