"""The fused loss, the optimiser's step, and layers that end in a collective."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from kconform import called

from .._shared.vendor_library import refusals
from . import collectives, layers
from .base import backend, reseed

_CHUNKING = getattr(torch.nn, "LinearCrossEntropyOptions", None)


@backend.kernel("linear_cross_entropy")
def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, softcap: float | None
) -> Tensor:
    if _CHUNKING and softcap is None:
        called("torch.nn.functional.linear_cross_entropy")
        return F.linear_cross_entropy(
            x, weight, target, ignore_index=ignore_index, options=_CHUNKING()
        ).float()
    called("torch.nn.functional.linear and cross_entropy", composed=True)
    logits = F.linear(x, weight).to(torch.promote_types(x.dtype, torch.float32))
    if softcap is not None:
        logits = softcap * (logits / softcap).tanh()
    return F.cross_entropy(logits, target, ignore_index=ignore_index).float()


@backend.kernel("adamw", calls="torch._fused_adamw_")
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
    """The kernel of `torch.optim.AdamW(fused=True)`. It takes one dtype, so 16 bits get a master copy."""
    master, steps = param.float(), param.new_full((), step, dtype=torch.float32)
    scalars: dict[str, Any] = {
        "lr": lr,
        "beta1": beta1,
        "beta2": beta2,
        "eps": eps,
        "weight_decay": weight_decay,
    }
    with refusals("must have same dtype, device, and layout"):
        torch._fused_adamw_(
            [master],
            [grad.float()],
            [exp_avg],
            [exp_avg_sq],
            [],
            [steps],
            amsgrad=False,
            maximize=False,
            **scalars,
        )
    return param.copy_(master), exp_avg, exp_avg_sq


@backend.kernel("dropout", calls="torch.nn.functional.dropout")
def dropout(x: Tensor, p: float, seed: int | None) -> Tensor:
    reseed(seed)
    return F.dropout(x, p)


@backend.kernel("all_reduce_rms_norm")
def all_reduce_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, group: dist.ProcessGroup, weight_offset: float
) -> tuple[Tensor, Tensor]:
    total = collectives.all_reduce(x, "sum", group)
    called("torch.distributed.all_reduce and torch.nn.functional.rms_norm", composed=True)
    return layers.add_rms_norm(total, residual, weight, eps, weight_offset)


@backend.kernel("linear_reduce_scatter")
def linear_reduce_scatter(x: Tensor, weight: Tensor, group: dist.ProcessGroup) -> Tensor:
    y = collectives.reduce_scatter(F.linear(x, weight), "sum", group)
    called("torch.nn.functional.linear and torch.distributed.reduce_scatter", composed=True)
    return y
