"""The indexer, and attention over the keys that it picks. To the vendor, each key is a page of its own."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.layouts import dense
from .._shared.vendor_library import require
from .attention_options import NO_KEYS, Result
from .indices import multiples
from .library import FLOATS, HALVES, backend, find, given
from .paged_attention import DECODE, latent_decode

_INDEXER = "masked_indexer_select_paged_kv"


def _look_for_empty_lists(indices: Tensor) -> None:
    if (indices < 0).all(1).any():
        assume(NO_KEYS)


@backend.kernel("sparse_attention", dtypes=FLOATS, calls=DECODE, prepare=_look_for_empty_lists)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Result:
    # A block table has no gaps, so the padding moves to its end.
    padding = (indices < 0).int()
    table = indices.gather(1, padding.argsort(dim=1, stable=True)).clamp_min(0)
    top = indices.shape[1]
    return latent_decode(q, kv.unsqueeze(1), table, top - padding.sum(1), top, scale, v_dim)


@backend.kernel("sparse_indexer", dtypes=HALVES, calls=_INDEXER)
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    select = find(_INDEXER)
    (tokens, heads, head_size), keys = q.shape, len(k)
    require(heads in (32, 64) and head_size == 128, "the indexer takes 32 or 64 heads of size 128")
    require(tokens <= keys, "the indexer takes no more queries than keys")
    # It looks the chosen keys up in this table, so this one yields their ids.
    table, weights = multiples(keys, k)[None], weights.unsqueeze(-1)
    sequence: tuple[object, ...]
    if tokens == 1:
        q, k, weights = q[None], k[:, None, None], weights[None]
        sequence = (None, None, table.new_full((1,), keys), table, False)
    else:
        sequence = (multiples(2, q, tokens), multiples(2, q, keys), None, None, True)
    # By default the scores are bfloat16, which is less than float16 holds.
    precision = given(is_score_float=q.dtype != torch.bfloat16)
    ids, counts = select(dense(q), dense(k), dense(weights), table, *sequence, top, 1, 1.0, **precision)
    chosen: Tensor = ids.view(tokens, top).masked_fill(multiples(top, ids) >= counts.view(tokens, 1), -1)
    return chosen
