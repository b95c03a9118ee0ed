"""DeepSpeed's vectorised Adam for the host, which ZeRO-Offload runs. Its first use compiles it."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable

from ._shared.vendor_library import first_line, import_library

backend = Backend(
    "deepspeed_cpu_adam", "cpu", description="DeepSpeed's Adam for the host", libraries=["deepspeed"]
)


@cache
def _optimizer() -> Any:
    """One for all calls, as in training: it keeps the betas' powers from step to step."""
    return import_library("deepspeed.ops.adam").DeepSpeedCPUAdam([torch.zeros(1)], adamw_mode=True)


@backend.setup
def load(session: Session) -> None:
    os.environ["DS_ACCELERATOR"] = "cpu"
    try:
        _optimizer()
    except RuntimeError as error:
        raise Unavailable(
            f"DeepSpeed cannot build its Adam ({first_line(error.__cause__ or error)})."
        ) from error


@backend.kernel("adamw", calls="deepspeed.ops.adam.DeepSpeedCPUAdam")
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
) -> tuple[Tensor, Tensor, Tensor]:
    optimizer, weight = _optimizer(), param.detach()
    weight.grad = grad
    optimizer.param_groups[0].update(
        params=[weight], lr=lr, betas=(beta1, beta2), eps=eps, weight_decay=weight_decay
    )
    optimizer.state.clear()
    optimizer.state[weight] = {"step": step - 1, "exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq}
    optimizer.step()
    return param, exp_avg, exp_avg_sq
