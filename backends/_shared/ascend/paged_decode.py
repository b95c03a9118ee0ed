"""The conventions that CANN's two kernels for a paged cache share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume, conversion

from ..vendor_library import require
from .chips import Family, family
from .fusion_attention import Window


def check_cache(q: Tensor, k_cache: Tensor, lengths: list[int], window: Window, max_block: int) -> None:
    heads = q.shape[1]
    blocks, block, kv_heads, head_size = k_cache.shape
    require(heads <= 256, "paged attention takes up to 256 heads")
    require(head_size <= 512, "paged attention takes head sizes up to 512")
    require(kv_heads * head_size <= 65535, "paged attention takes at most 65535 cached values per token")
    require(
        block % 16 == 0 and block <= max_block, f"the block size must be a multiple of 16, up to {max_block}"
    )
    require(window is None or window[1] >= -1, "paged attention has no window that ends before its query")
    needed = sum(-(-length // block) for length in lengths)
    require(needed <= blocks, "the cache must have at least as many blocks as its sequences use together")


def check_group(q: Tensor, k_cache: Tensor) -> None:
    require(q.shape[1] // k_cache.shape[2] <= 64, "paged attention takes up to 64 heads per KV head")


def decode_arguments(
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    lengths: list[int],
    window: Window,
    alibi_slopes: Tensor | None,
) -> dict[str, Any]:
    """Check the limits of the BSH layout, and give the tensors and sizes that both kernels spell alike."""
    batch, heads, head_size = q.shape
    _, block, kv_heads, _ = k_cache.shape
    is_310p = family() is Family.P310
    max_batch, max_keys = (256, 65536) if is_310p else (65535, 262144)
    require(batch <= max_batch, f"paged decoding takes at most {max_batch} sequences")
    require(max(lengths, default=0) <= max_keys, f"paged decoding takes at most {max_keys} keys")
    check_cache(q, k_cache, lengths, window, max_block=512)
    check_group(q, k_cache)
    if is_310p:
        require(head_size % 16 == 0, "the 310P decodes head sizes that 16 divides")
        require(
            heads == kv_heads or (heads // kv_heads <= 32 and head_size <= 128),
            "the 310P shares a KV head among at most 32 heads, of size up to 128",
        )
        require(alibi_slopes is None, "the 310P decodes without a bias")
    arguments = {
        "block_table": block_table.contiguous(),
        "num_heads": heads,
        "num_key_value_heads": kv_heads,
        "block_size": block,
        "input_layout": "BSH",  # with it, the cache is [blocks, block, Hkv·D], as ours is
        "inner_precise": 0,  # float32 inside; npu_incre_flash_attention defaults to float16
    }
    # With one query the kernels ignore their window arguments, so the window goes in as a mask.
    if window is not None and window[0] != -1:
        arguments["atten_mask"] = _distances(block_table, block, seq_lens) > window[0]
    if alibi_slopes is not None:
        require(head_size % 16 == 0, "a bias needs a head size that 16 divides")
        assume("ALiBi may be rounded to q's dtype, in which paged decoding takes its bias")
        with conversion():
            bias = _distances(block_table, block, seq_lens).clamp_min(0) * -alibi_slopes.view(-1, 1, 1)
            arguments["pse_shift"] = bias.clamp_min(torch.finfo(q.dtype).min).to(q.dtype)
    return arguments


def _distances(block_table: Tensor, block: int, seq_lens: Tensor) -> Tensor:
    """[B,1,1,keys]: how far each key lies before the query. Made on the device, so that a graph renews it."""
    keys = torch.arange(block_table.shape[1] * block, device=seq_lens.device)
    return seq_lens[:, None, None, None] - 1 - keys
