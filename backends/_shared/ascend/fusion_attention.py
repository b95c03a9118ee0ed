"""The conventions of CANN's FlashAttentionScore, the kernel behind torch_npu's and MindSpeed's attention.

Its masks are True where a key is hidden, and it ignores `sparse_mode` unless it is given one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ..layouts import lengths_of
from ..vendor_library import require
from .graphs import require_no_capture

Window = tuple[int, int] | None

DEFAULT_MODE, CAUSAL_MODE, BAND_MODE = 0, 3, 4  # 3 and 4 align the last query with the last key
NO_LIMIT = 2**31 - 1
MAX_HEADS = 256
MAX_TOKENS = 2**20
MAX_SEQUENCES = 1024


@dataclass(frozen=True)
class Masking:
    mask: Tensor | None = None
    mode: int = DEFAULT_MODE
    before: int = NO_LIMIT
    after: int = NO_LIMIT
    blind_rows: bool = False
    """Some query sees no key."""


@cache
def compressed_mask(device: torch.device) -> Tensor:
    """The one mask that the causal and band modes take, whatever the lengths."""
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).to(device)


def _band(causal: bool, window: Window) -> tuple[int | None, int | None]:
    left, right = (None if side == -1 else side for side in window or (-1, -1))
    return left, min(right or 0, 0) if causal else right


def banded(lengths: list[tuple[int, int]], causal: bool, window: Window, device: torch.device) -> Masking:
    """The masking for sequences with these numbers of queries and keys."""
    left, right = _band(causal, window)
    blind = any(
        queries and (not keys or (right is not None and queries - keys > right)) for queries, keys in lengths
    )
    if left is None and right is None:
        return Masking(blind_rows=blind)
    if left is None and right == 0:
        return Masking(compressed_mask(device), CAUSAL_MODE, blind_rows=blind)
    # The kernel adds lengths to both bounds, so an open side is the longest length, not NO_LIMIT.
    longest = max(max(pair) for pair in lengths)
    before, after = (longest if side is None else side for side in (left, right))
    require(before + after >= 0, "fusion attention refuses an empty window")
    return Masking(compressed_mask(device), BAND_MODE, before, after, blind or before < 0)


def dense(q: Tensor, k: Tensor, causal: bool, window: Window, mask: Tensor | None) -> Masking:
    """The masking for [B,H,S,D] operands."""
    require_no_capture("fusion attention")
    batch, queries, keys = q.shape[0], q.shape[2], k.shape[2]
    require(q.numel() and k.numel(), "fusion attention takes no empty batch or sequence")
    require(max(queries, keys) <= MAX_TOKENS, f"fusion attention takes at most {MAX_TOKENS} tokens")
    if mask is None:
        return banded([(queries, keys)], causal, window, q.device)
    # The kernel broadcasts a mask over heads, or over batch and heads, and in no other way.
    hidden = (~mask).expand(batch if mask.shape[1] > 1 else -1, -1, queries, keys)
    left, right = _band(causal, window)
    everything = hidden.new_ones(queries, keys)
    if left is not None:
        hidden = hidden | everything.tril(keys - queries - left - 1)
    if right is not None:
        hidden = hidden | everything.triu(keys - queries + right + 1)
    return Masking(hidden, blind_rows=bool(hidden.all(-1).any()))


def packed(cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, causal: bool, window: Window, alibi: bool) -> Masking:
    """The masking for [T,H,D] operands."""
    require_no_capture("fusion attention")
    lengths = list(zip(lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k), strict=True))
    totals = map(sum, zip(*lengths, strict=True))
    require(len(lengths) <= MAX_SEQUENCES, f"fusion attention packs at most {MAX_SEQUENCES} sequences")
    require(
        all(0 < total <= MAX_TOKENS for total in totals), f"the TND layout takes 1 to {MAX_TOKENS} tokens"
    )
    if alibi:
        require(all(queries for queries, _ in lengths), "the TND layout takes no empty sequence with ALiBi")
        check_alibi(lengths)
    masking = banded(lengths, causal, window, cu_seqlens_q.device)
    require(not masking.blind_rows, "the TND layout refuses a query that sees no key")
    return masking


def check_alibi(lengths: list[tuple[int, int]]) -> None:
    require(all(queries == keys for queries, keys in lengths), "built-in ALiBi needs as many queries as keys")


def check_heads(q: Tensor, v: Tensor, max_head_size: int) -> None:
    require(v.shape[-1] <= q.shape[-1], "fusion attention takes no values wider than the keys")
    require(q.shape[1] <= MAX_HEADS, f"fusion attention takes at most {MAX_HEADS} heads")
    require(q.shape[-1] <= max_head_size, f"fusion attention takes head sizes up to {max_head_size}")
