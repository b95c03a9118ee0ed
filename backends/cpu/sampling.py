"""The steps from a model's logits to its next token."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .base import backend, reseed


@backend.kernel("top_k_top_p", calls="torch.sort and cumsum", composed=True)
def top_k_top_p(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    ranked, tokens = logits.sort(descending=True)
    wide = torch.promote_types(logits.dtype, torch.float32)
    if top_k is not None:
        ranked.masked_fill_(torch.arange(logits.shape[1], device=logits.device) >= top_k[:, None], -math.inf)
    if top_p is not None:
        reached = ranked.softmax(-1, dtype=wide).cumsum(-1) >= top_p[:, None]
        ranked[:, 1:].masked_fill_(reached[:, :-1], -math.inf)
    if min_p is not None:
        chances = ranked.softmax(-1, dtype=wide)
        ranked.masked_fill_(chances < min_p[:, None] * chances[:, :1], -math.inf)
    return logits.scatter_(1, tokens, ranked)


@backend.kernel("sample", calls="torch.multinomial")
def sample(logits: Tensor, temperature: Tensor, seed: int | None) -> Tensor:
    reseed(seed)
    chances = (logits / temperature.where(temperature > 0, 1)[:, None]).softmax(-1)
    return torch.multinomial(chances, 1)[:, 0].where(temperature > 0, logits.argmax(-1))


@backend.kernel("token_bitmask", calls="torch.Tensor.masked_fill_", composed=True)
def token_bitmask(logits: Tensor, bitmask: Tensor) -> Tensor:
    bits = (bitmask[..., None] >> torch.arange(32, dtype=torch.int32, device=bitmask.device)) & 1
    return logits.masked_fill_(bits.flatten(1)[:, : logits.shape[1]] == 0, -math.inf)


@backend.kernel("repetition_penalty", calls="torch.where", composed=True)
def repetition_penalty(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    factors = penalty[:, None].where(seen, 1)
    return logits.copy_(torch.where(logits > 0, logits / factors, logits * factors))
