"""The gated norms of the recurrent models."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.func import functional_call

from kconform import called

from .base import backend, modeling


def _layer(width: int, eps: float, gate_first: bool, group_size: int | None) -> Any:
    if gate_first and group_size:
        return modeling("nemotron_h").NemotronHRMSNormGated(width, group_size, eps)
    if gate_first:
        return modeling("mamba2").Mamba2RMSNormGated(width, width, eps)
    if group_size:
        return modeling("falcon_h1").FalconH1RMSNormGated(width, eps, width // group_size)
    return modeling("qwen3_next").Qwen3NextRMSNormGated(width, eps)


# They all compute in float32.
@backend.kernel("gated_rms_norm", dtypes=("float16", "bfloat16", "float32"), composed=True)
def gated_rms_norm(
    x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool, group_size: int | None
) -> Tensor:
    layer = _layer(len(weight), eps, gate_first, group_size)
    called(f"transformers.{type(layer).__name__}")
    # Falcon-H1's takes at most three axes.
    rows = tuple(each.flatten(0, 1) if each.dim() > 3 else each for each in (x, gate))
    y: Tensor = functional_call(layer, {"weight": weight}, rows)
    return y.reshape(x.shape)
