"""The kernels that store keys and values in a paged cache."""

from __future__ import annotations

import math

from torch import Tensor

from .._shared.layouts import dense, dense_rows
from .._shared.vendor_library import require
from .indices import int32, multiples
from .layers import full_width
from .library import FLOATS, HALVES, backend, find
from .paged_attention import heads_first

_BLOCK = 16


@backend.kernel("kv_cache_write", dtypes=FLOATS, calls="reshape_paged_cache or offline_quant_to_paged_cache")
def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    tokens = dense_rows(k), dense_rows(v)
    keys, values = heads_first(k_cache), heads_first(v_cache)
    if k_scale is None or v_scale is None:
        find("reshape_paged_cache")(*tokens, keys, values, int32(slots))
    else:
        write = find("offline_quant_to_paged_cache")
        # A scale for each channel stays on the device. One for the whole tensor would be a host number.
        scales = (dense(each.expand(k.shape[1:])) for each in (k_scale, v_scale))
        write(*tokens, *scales, int32(slots), keys, values)
    return keys.transpose(1, 2), values.transpose(1, 2)


@backend.kernel("qk_norm_rope", dtypes=HALVES, overwrites=["qkv"], calls="fused_rope")
def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    fused_rope = find("fused_rope")
    tokens, head_size = len(qkv), len(q_weight)
    require(head_size <= 128 and heads <= 32, "fused_rope takes up to 32 heads, of sizes up to 128")
    # Each token is a sequence, as in decoding. q is updated in place; k and v go to the caches.
    rows, own = qkv.contiguous().view(tokens, 1, heads + 2 * kv_heads, head_size), multiples(tokens, qkv)
    caches = [qkv.new_empty(math.ceil(tokens / _BLOCK), kv_heads, _BLOCK, head_size) for _ in "kv"]
    tables = full_width(sin, interleaved=False), full_width(cos, interleaved=False)
    norms = {"norm_type": "rmsnorm", "eps": eps, "q_gamma": dense(q_weight)}
    fused_rope(rows, *caches, *tables, own, dense(k_weight), None, slot_mapping_hp=own, **norms)
    k, v = (each.transpose(1, 2).flatten(0, 1)[:tokens] for each in caches)
    return rows[:, 0, :heads], k, v
