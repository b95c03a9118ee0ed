"""The gated norm that follows a recurrent layer."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import backend


@backend.kernel("gated_rms_norm", calls="torch.nn.functional.rms_norm", composed=True)
def gated_rms_norm(
    x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool, group_size: int | None
) -> Tensor:
    wide, size = torch.promote_types(x.dtype, torch.float32), group_size or len(weight)
    silu = F.silu(gate.to(wide))
    groups = (x * silu if gate_first else x.to(wide)).unflatten(-1, (len(weight) // size, size))
    y = F.rms_norm(groups, [size], eps=eps).flatten(-2) * weight
    return (y if gate_first else y * silu).to(x.dtype)
