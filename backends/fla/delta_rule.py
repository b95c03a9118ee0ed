"""The gated delta rule: the chunked kernels for whole sequences, and the recurrent ones for a step."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Unsupported, called

from .._shared import triton_setup
from .._shared.delta_step import on_pool
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

CHUNK = 64
# The chunked kernels assert this.
MAX_KEY_DIM = 256
# A program of the recurrent kernels takes this many of a head's value channels.
VALUE_TILE = 8
MAX_INTERPRETED_CHUNKS = 4
MAX_INTERPRETED_TILES = 24
# With a decay for each channel, the chunked kernels also loop over single tokens.
MAX_INTERPRETED_TOKENS = 66


def _call(form: str, per_channel: bool, *tensors: Tensor, **options: object) -> Any:
    rule = "kda" if per_channel else "gated_delta_rule"
    called(f"fla.ops.{rule}.{form}_{rule}")
    function = getattr(import_library(f"fla.ops.{rule}"), f"{form}_{rule}")
    return function(
        **dict(zip(("q", "k", "v", "g", "beta"), tensors, strict=True)), output_final_state=True, **options
    )


@backend.kernel("gated_delta_rule", dtypes=DTYPES)
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    if k.shape[2] > MAX_KEY_DIM:
        raise Unsupported(f"a key may have at most {MAX_KEY_DIM} channels")
    chunks = int(((cu_seqlens.diff() + CHUNK - 1) // CHUNK).clamp_min(1).sum())
    triton_setup.limit_grid(chunks * v.shape[1] * -(-v.shape[2] // 128), v.numel(), MAX_INTERPRETED_CHUNKS)
    if per_channel:
        triton_setup.limit_grid(beta.numel(), g.numel(), MAX_INTERPRETED_TOKENS)
    y, final_state = _call(
        "chunk",
        per_channel,
        *(x[None] for x in (q, k, v, g, beta)),
        scale=scale,
        initial_state=initial_state,
        use_qk_l2norm_in_kernel=normalize_qk,
        cu_seqlens=cu_seqlens,
    )
    return y[0], final_state


@backend.kernel("gated_delta_step", dtypes=DTYPES, composed=True)
def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    tiles = beta.numel() * -(-v.shape[2] // VALUE_TILE)
    triton_setup.limit_grid(tiles, states.numel(), MAX_INTERPRETED_TILES)

    def step(*tensors: Tensor) -> Any:
        options = {"scale": scale, "initial_state": tensors[-1], "use_qk_l2norm_in_kernel": normalize_qk}
        return _call("fused_recurrent", per_channel, *tensors[:-1], **options)

    return on_pool(step, (q, k, v, g, beta), states, slots)
