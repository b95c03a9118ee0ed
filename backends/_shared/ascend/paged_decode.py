"""The conventions that CANN's two paged decode kernels share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..vendor_library import require
from .chips import Family, family
from .fusion_attention import Window


def decode_arguments(
    q: Tensor, k_cache: Tensor, block_table: Tensor, lengths: list[int], window: Window
) -> dict[str, Any]:
    """Check the limits, and give the keywords that both kernels spell alike."""
    batch, heads, head_size = q.shape
    blocks, block, kv_heads, _ = k_cache.shape
    max_batch, max_keys = (256, 65536) if family() is Family.P310 else (65535, 262144)
    require(batch <= max_batch, f"paged decoding takes at most {max_batch} sequences")
    require(max(lengths, default=0) <= max_keys, f"paged decoding takes at most {max_keys} keys")
    require(heads <= 256 and heads // kv_heads <= 64, "paged decoding takes up to 256 heads, 64 per KV head")
    require(head_size <= 512, "paged decoding takes head sizes up to 512")
    require(kv_heads * head_size <= 65535, "paged decoding takes at most 65535 cached values per token")
    require(block % 16 == 0 and block <= 512, "the block size must be a multiple of 16, up to 512")
    require(window is None or window[1] >= -1, "paged decoding has no window that ends before its query")
    needed = sum(-(-length // block) for length in lengths)
    require(needed <= blocks, "the cache must have at least as many blocks as its sequences use together")
    return {
        "atten_mask": _outside_window(block_table, block, lengths, window),
        "num_heads": heads,
        "num_key_value_heads": kv_heads,
        "block_size": block,
        "input_layout": "BSH",  # the one layout whose cache is [blocks, block, Hkv·D], as ours is
        "inner_precise": 0,  # float32 inside; npu_incre_flash_attention defaults to float16
    }


def _outside_window(block_table: Tensor, block: int, lengths: list[int], window: Window) -> Tensor | None:
    """With one query the kernels ignore their window arguments, so the window goes in as a mask."""
    if window is None or window[0] == -1:
        return None
    first = torch.tensor(lengths, dtype=torch.int64) - 1 - window[0]
    hidden = torch.arange(block_table.shape[1] * block) < first.view(-1, 1, 1, 1)
    return hidden.to(block_table.device)
