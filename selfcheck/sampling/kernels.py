"""The correct filters and samplers that faults are planted in. Each takes the step that a fault replaces."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.types import Change, Kernel

Draw = Callable[[Tensor, int], Tensor]
"""From the scaled float32 logits and a seed, to an id for each row."""


def uniform(shape: tuple[int, ...], seed: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.rand(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def gumbel(numbers: Tensor) -> Tensor:
    return -(-numbers.log()).log()


def by_noise(scaled: Tensor, seed: int) -> Tensor:
    return (scaled + gumbel(uniform(scaled.shape, seed)).float()).argmax(-1)


def at_mass(heads: Tensor, numbers: Tensor) -> Tensor:
    """The first token whose running sum exceeds that share of the whole."""
    return torch.searchsorted(heads, numbers * heads[:, -1:], right=True)[:, 0]


def by_running_sum(scaled: Tensor, seed: int) -> Tensor:
    return at_mass(scaled.softmax(-1).cumsum(-1, dtype=torch.float64), uniform((len(scaled), 1), seed))


def sample(logits: Tensor, temperature: Tensor, seed: int, draw: Draw = by_running_sum) -> Tensor:
    scaled = logits.float().contiguous() / temperature.where(temperature > 0, 1)[:, None]
    return draw(scaled, seed).where(temperature > 0, logits.argmax(-1))


def top_k_top_p(
    logits: Tensor,
    top_k: Tensor | None,
    top_p: Tensor | None,
    min_p: Tensor | None,
    before: Change = lambda chances: chances.cumsum(-1) - chances,
) -> Tensor:
    """`before` gives the mass ahead of each of the ranked tokens."""
    ranked, tokens = logits.float().sort(descending=True)
    if top_k is not None:
        ranked = ranked.where(torch.arange(logits.shape[1]) < top_k[:, None], -math.inf)
    if top_p is not None:
        ranked = ranked.where(before(ranked.softmax(-1)) < top_p[:, None], -math.inf)
    if min_p is not None:
        ranked = ranked.where((ranked - ranked[:, :1]).exp() >= min_p[:, None], -math.inf)
    return ranked.scatter(1, tokens, ranked).to(logits.dtype)


def allowed(bitmask: Tensor, vocab: int) -> Tensor:
    bits = bitmask[..., None] >> torch.arange(32) & 1
    return bits.flatten(1)[:, :vocab].bool()


def token_bitmask(logits: Tensor, bitmask: Tensor) -> Tensor:
    return logits.where(allowed(bitmask, logits.shape[1]), -math.inf)


def repetition_penalty(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    factors = torch.where(logits > 0, penalty.reciprocal()[:, None], penalty[:, None])
    return (logits * factors).to(logits.dtype).where(seen, logits)


CORRECT: dict[str, Kernel] = {
    "top_k_top_p": top_k_top_p,
    "sample": sample,
    "token_bitmask": token_bitmask,
    "repetition_penalty": repetition_penalty,
}
OPERANDS = {
    "top_k_top_p": "logits",
    "sample": "logits temperature",
    "token_bitmask": "logits bitmask",
    "repetition_penalty": "logits seen penalty",
}
FORWARD_ONLY = tuple(CORRECT)
