"""Scaled and multimodal rotary positions, as a kernel works them out in float32."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

Scaling = Mapping[str, Any]
ORIGINAL = "original_max_position_embeddings"


def yarn_ramp(pairs: int, base: float, scaling: Scaling, last: int | None = None) -> Tensor:
    """From 0 where a pair keeps its frequency to 1 where it is interpolated. It ends by `last`."""
    rotations = torch.tensor([scaling["beta_fast"], scaling["beta_slow"]], dtype=torch.float32)
    start, end = (scaling[ORIGINAL] / (rotations * 2 * math.pi)).log() * pairs / math.log(base)
    if scaling["truncate"]:
        start, end = start.floor(), end.ceil()
    start, end = start.clamp_min(0), end.clamp_max(2 * pairs - 1 if last is None else last)
    return torch.clamp((torch.arange(pairs) - start) / (end - start).clamp_min(0.001), 0, 1)


def scaled_frequencies(plain: Tensor, base: float, scaling: Scaling | None, positions: Tensor) -> Tensor:
    if scaling is None:
        return plain
    slow: Tensor = plain * (1 / scaling["factor"])
    if scaling["rope_type"] == "linear":
        return slow
    if scaling["rope_type"] == "longrope":
        length = int(positions.max()) + 1
        return plain / torch.tensor(scaling["long_factor" if length > scaling[ORIGINAL] else "short_factor"])
    if scaling["rope_type"] == "yarn":
        kept = 1 - yarn_ramp(len(plain), base, scaling)
    else:
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        kept = ((scaling[ORIGINAL] / (2 * math.pi / plain) - low) / (high - low)).clamp(0, 1)
    return slow * (1 - kept) + plain * kept


def yarn_mscale(factor: float, mscale: float = 1.0) -> float:
    return 0.1 * mscale * math.log(factor) + 1


def amplitude(scaling: Scaling | None) -> float:
    if scaling is None or "attention_factor" not in scaling:
        return 1.0
    factor = scaling["factor"]
    if scaling["attention_factor"] is not None:
        return float(scaling["attention_factor"])
    if scaling["rope_type"] == "longrope":
        return math.sqrt(math.log(factor * scaling[ORIGINAL]) / math.log(scaling[ORIGINAL]))
    if scaling["mscale"] and scaling["mscale_all_dim"]:
        return yarn_mscale(factor, scaling["mscale"]) / yarn_mscale(factor, scaling["mscale_all_dim"])
    return yarn_mscale(factor)


def followed_positions(positions: Tensor, sections: Sequence[int] | None, interleaved: bool) -> Tensor:
    """[tokens, 1 or pairs], chosen by masks."""
    if sections is None:
        return positions[:, None]
    pair = torch.arange(sum(sections))
    if interleaved:
        is_height, is_width = ((pair % 3 == row) & (pair < 3 * sections[row]) for row in (1, 2))
    else:
        is_height, is_width = pair >= sections[0], pair >= sections[0] + sections[1]
    time, height, width = positions[:, :, None]
    return torch.where(is_width, width, torch.where(is_height, height, time))
