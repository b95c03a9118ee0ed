"""Fused experts, and the sort that they start with."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Unsupported

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

MODULE = "liger_kernel.ops.fused_moe"
# The backward's grids grow with the experts' weights, and the final sum has a program for each token.
MAX_INTERPRETED_PROGRAMS = 40
_TILE = 64


def _without_padding(ids: Tensor) -> Tensor:
    if (ids < 0).any():
        raise Unsupported("Liger's fused MoE has no id for a dropped slot")
    return ids.int()


@backend.kernel("moe_permute", calls=f"{MODULE}.compute_routing_metadata", composed=True)
def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    triton_setup.limit_grid(experts + ids.numel() // 256, ids.numel(), MAX_INTERPRETED_PROGRAMS)
    sort = import_library(MODULE).compute_routing_metadata
    counts, _, tokens, _, index, *_ = sort(_without_padding(ids).contiguous(), experts)
    # Liger's products gather the rows as they read them.
    return x[tokens], index.view(ids.shape), counts


@backend.kernel("fused_moe", dtypes=DTYPES, calls=f"{MODULE}.LigerFusedMoEFunction")
def fused_moe(
    x: Tensor, gate_up_weight: Tensor, down_weight: Tensor, ids: Tensor, weights: Tensor, activation: str
) -> Any:
    if activation != "silu":
        raise Unsupported("Liger's fused MoE is gated silu only")
    experts, hidden, inter = down_weight.shape
    tiles = experts * -(-hidden // _TILE) * -(-inter // _TILE)
    triton_setup.limit_grid(tiles + len(x) // 2, gate_up_weight.numel(), MAX_INTERPRETED_PROGRAMS)
    function = import_library(MODULE).LigerFusedMoEFunction
    return function.apply(x, gate_up_weight, down_weight, _without_padding(ids), weights)
