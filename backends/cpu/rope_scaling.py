"""Scaled rotary frequencies. The functions take the keys of a Hugging Face config."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .base import refuse_graphs


def scaled(
    frequencies: Tensor, base: float, positions: Tensor, rope_type: str, factor: float, **keys: Any
) -> tuple[Tensor, float]:
    """The frequencies, and the factor on cos and sin."""
    if rope_type == "linear":
        return frequencies / factor, 1.0
    original, given = keys.pop("original_max_position_embeddings"), keys.pop("attention_factor", None)
    if rope_type == "llama3":
        return _llama3(frequencies, factor, original, **keys), 1.0
    if rope_type == "yarn":
        frequencies, derived = _yarn(frequencies, base, factor, original, **keys)
    else:
        refuse_graphs(positions)
        short, long = frequencies.new_tensor([keys["short_factor"], keys["long_factor"]])
        frequencies = frequencies / torch.where(positions.max() >= original, long, short)
        derived = math.sqrt(1 + math.log(factor, original))
    return frequencies, derived if given is None else given


def _llama3(
    frequencies: Tensor, factor: float, original: int, low_freq_factor: float, high_freq_factor: float
) -> Tensor:
    kept = (frequencies * (original / math.tau) - low_freq_factor) / (high_freq_factor - low_freq_factor)
    return torch.lerp(frequencies / factor, frequencies, kept.clamp(0, 1))


def _yarn(
    frequencies: Tensor,
    base: float,
    factor: float,
    original: int,
    beta_fast: float,
    beta_slow: float,
    truncate: bool,
    mscale: float | None,
    mscale_all_dim: float | None,
) -> tuple[Tensor, float]:
    pairs = len(frequencies)
    first, last = (pairs * math.log(original / math.tau / turns, base) for turns in (beta_fast, beta_slow))
    first = max(math.floor(first) if truncate else first, 0)
    last = min(math.ceil(last) if truncate else last, 2 * pairs - 1)
    pair = torch.arange(pairs, dtype=frequencies.dtype, device=frequencies.device)
    slowed = (pair - first) / (last - first)
    above, below = (mscale, mscale_all_dim) if mscale and mscale_all_dim else (1.0, 0.0)
    growth = 0.1 * math.log(factor)
    length = (1 + above * growth) / (1 + below * growth)
    return torch.lerp(frequencies, frequencies / factor, slowed.clamp(0, 1)), length
