"""Correct gated norms: fused in each style of arithmetic, and as models write them."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import STYLES
from .kernels import gated_rms_norm

catalogue = Catalogue()

for name, ops in STYLES.items():
    catalogue.correct("gated_rms_norm", name)(partial(gated_rms_norm, ops=ops))


@catalogue.correct("gated_rms_norm", "eager steps", plain=True)
def _eager(
    x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool, group_size: int | None
) -> Tensor:
    # As in Mamba-2's own code: the gradient of a gated x near zero is beyond float16.
    wide = torch.float32 if x.dtype == torch.float16 else x.dtype
    gated = x.to(wide) * F.silu(gate.to(wide)) if gate_first else x
    groups = gated.float().reshape(-1, group_size or len(weight))
    unit = groups * (groups.pow(2).mean(-1, keepdim=True) + eps).rsqrt()
    y = weight * unit.reshape(x.shape).to(x.dtype)
    return y if gate_first else y * F.silu(gate)
