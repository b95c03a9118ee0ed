"""DeepSeek-V3.2's indexer."""

from __future__ import annotations

from types import SimpleNamespace

import torch
from torch import Tensor, nn

from kconform import Unsupported

from .base import backend, modeling


class _GivenWeights(nn.Identity):
    """In place of the projection, whose weight tells the indexer what dtype to hand over."""

    weight = torch.empty(0, dtype=torch.float32)


@backend.kernel("sparse_indexer", calls="transformers.DeepseekV32Indexer", composed=True)
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    tokens, heads, head_dim = q.shape
    if tokens > len(k):
        raise Unsupported("each token must have a key of its own")
    # The layer without its projections and with no rotary channels. The cache has all the keys.
    layer = SimpleNamespace(
        wq_b=nn.Identity(),
        wk=lambda hidden_states: k[None, len(k) - tokens :],
        k_norm=nn.Identity(),
        weights_proj=_GivenWeights(),
        n_heads=heads,
        head_dim=head_dim,
        qk_rope_head_dim=0,
        softmax_scale=head_dim**-0.5,
        index_topk=top,
        layer_idx=0,
    )
    cache = SimpleNamespace(update_compressed_states=lambda *new_keys: k[None])
    no_angles, counts = q.new_empty(1, tokens, 0), torch.arange(len(k) + 1, device=q.device)[None]
    forward = modeling("deepseek_v32").DeepseekV32Indexer.forward
    ids: Tensor = forward(layer, weights[None], q[None], (no_angles, no_angles), counts, cache)
    return ids[0]
