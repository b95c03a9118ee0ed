"""Mamba-2's scan as fla's simple gated linear attention, which has no skip term."""

from __future__ import annotations

from torch import Tensor

from kconform import called

from .._shared import triton_setup
from .._shared.state_space import as_linear_attention
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

# fla's own layers take the recurrent kernel up to this length, and the chunked one beyond.
_LONGEST_RECURRENT = 64
_TILE = 64


@backend.kernel("ssm_scan", dtypes=DTYPES, composed=True)
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    dt_bias: Tensor | None,
    softplus: bool,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    recurrent = len(x) <= _LONGEST_RECURRENT
    name = "fused_recurrent_simple_gla" if recurrent else "chunk_simple_gla"
    tiles = len(a) * -(-x.shape[2] // _TILE) * -(-b.shape[2] // _TILE)
    # The interpreter takes as long for a chunk as for about eight single tokens.
    steps = len(x) // 8 if recurrent else len(x) // _TILE
    triton_setup.limit_grid(tiles * (steps + len(cu_seqlens) - 1), x.numel(), most_programs=24)
    called(f"fla.ops.simple_gla.{name}")
    y, final_state = getattr(import_library("fla.ops.simple_gla"), name)(
        *(each[None] for each in as_linear_attention(x, dt, a, b, c, dt_bias, softplus)),
        scale=1.0,
        initial_state=initial_state,
        output_final_state=True,
        state_v_first=True,
        cu_seqlens=cu_seqlens,
    )
    return y[0], final_state
