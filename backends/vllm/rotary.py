"""Rotary embeddings, alone and after the norm of q and k, and their tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform import called, conversion

from .._shared.layouts import sliced, unit_last_stride
from .._shared.vendor_library import refusals, require
from .._shared.vllm_releases import HALVES, OPS, entry, imported, ops, reads_strides
from .base import kernel, on_cpu, row_numbers

_LAYER = "vllm.model_executor.layers.rotary_embedding"
_LARGEST_TABLE = 2**25


def turn(query: Tensor, key: Tensor | None, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """`query` holds the tokens of x, and is turned in place."""
    called(f"{OPS}.rotary_embedding")
    with conversion():
        table = torch.cat([cos, sin], dim=-1).flatten(0, 1).contiguous()
        positions = row_numbers(table, dtype=torch.int64).repeat(len(x) if len(cos) == 1 else 1)
    # The CPU's kernel, and older CUDA ones, read the table in the query's dtype, and say so.
    with refusals(*(["expected scalar type"] if table.dtype != x.dtype else [])):
        ops().rotary_embedding(positions, query, key, x.shape[-1], table, not interleaved)
    return query.view(x.shape)


@kernel("rope", overwrites=["x"], calls="rotary_embedding")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    tokens = x.flatten(0, 1)
    if reads_strides():
        return turn(unit_last_stride(tokens), None, x, cos, sin, interleaved)
    # These releases want the heads joined, and a key.
    return turn(sliced(tokens.flatten(1)), x.new_zeros(len(tokens), x.shape[-1]), x, cos, sin, interleaved)


@on_cpu("rope")
def rope_on_cpu(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """This kernel counts the heads along the last axis."""
    return turn(sliced(x.flatten(0, 1).flatten(1)), None, x, cos, sin, interleaved)


@kernel("qk_norm_rope", dtypes=HALVES, overwrites=["qkv"], calls="fused_qk_norm_rope")
def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
    interleaved: bool = False,
) -> Any:
    head_size = len(q_weight)
    require(head_size in (64, 128, 256), "the fused kernel takes head sizes of 64, 128 and 256")
    rows, counts = qkv.contiguous(), (heads, kv_heads, kv_heads)
    with conversion():
        table, positions = torch.cat([cos, sin], -1).contiguous(), row_numbers(rows, dtype=torch.int64)
    entry(f"{OPS}.fused_qk_norm_rope")(
        *(rows, *counts, head_size, eps, q_weight.contiguous(), k_weight.contiguous()),
        *(table, not interleaved, positions),
    )
    return rows.unflatten(1, (-1, head_size)).split(counts, 1)


@on_cpu("rope_table")
@kernel("rope_table", composed=True, calls="get_rope and triton_mrope")
def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: dict[str, Any] | None = None,
    sections: Sequence[int] | None = None,
    interleaved_sections: bool = False,
) -> Any:
    parameters = {"rope_type": "default", "rope_theta": base, **(scaling or {})}
    kind, length = parameters["rope_type"], max(positions.flatten().tolist(), default=0) + 1
    require(kind != "longrope", "vLLM picks longrope's factors by the model's length, not by the positions")
    require(not sections or kind in ("default", "yarn"), "vLLM takes sections only unscaled or with yarn")
    if kind == "yarn":
        served = parameters["original_max_position_embeddings"] * parameters["factor"]
        require(length <= served, "vLLM's yarn table ends at the original context times the factor")
        length = math.ceil(served)
    require(length * dim <= _LARGEST_TABLE, f"vLLM's table would have over {_LARGEST_TABLE} entries")
    if kind == "linear":
        length = math.ceil(length / parameters["factor"]) + 1
    if sections:
        parameters |= {"mrope_section": list(sections), "mrope_interleaved": interleaved_sections}
    # A whole VllmConfig would set the process up for serving. A layer reads only this part of it.
    config = SimpleNamespace(compilation_config=imported("vllm.config.CompilationConfig")(custom_ops=["all"]))
    with imported("vllm.config.set_current_vllm_config")(config):
        layer = entry(f"{_LAYER}.get_rope")(dim, length, True, parameters, dtype, mrope_positions_factor=1)
    imported(f"{_LAYER}._ROPE_DICT").clear()  # it would keep every case's table
    layer = layer.to(positions.device)
    if not sections:
        return layer.cos_sin_cache[positions].chunk(2, -1)
    # The sections are picked as the kernel turns. It turns each pair (1, 0) into (cos, sin).
    units = torch.zeros(positions.shape[1], dim, dtype=dtype, device=positions.device)
    units[:, : dim // 2] = 1
    forward = layer.forward_cpu if positions.is_cpu else layer.forward_cuda
    return forward(positions, units, units.clone())[0].chunk(2, -1)
