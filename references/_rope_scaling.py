"""The ways in which models stretch their rotary wavelengths, to reach beyond their first context."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Flag, Integer, Param, Real

Scaling = Mapping[str, Any]

# The case options that fill in each type's dict. One that is off takes its value from `_USUAL`.
_KEYS = {
    "none": (),
    "linear": ("factor",),
    "llama3": ("factor", "original_context", "low_freq_factor", "high_freq_factor"),
    "yarn": (
        *("factor", "original_context", "attention_factor", "beta_fast", "beta_slow"),
        *("untruncated", "mscale", "mscale_all_dim"),
    ),
    "longrope": ("factor", "original_context", "attention_factor"),
}
_USUAL = {
    "factor": 8.0,
    "original_context": 8192,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
}
_SETTINGS: dict[str, Param] = {
    "factor": Real(minimum=1, maximum=1024),
    "original_context": Integer(minimum=2, maximum=2**24),
    "attention_factor": Real(minimum=2**-4, maximum=16),
    **dict.fromkeys(
        ("low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow"), Real(minimum=2**-4, maximum=1024)
    ),
    "untruncated": Flag(),
    **dict.fromkeys(("mscale", "mscale_all_dim"), Real(minimum=0, maximum=4)),
}
SCALING_PARAMS: dict[str, Param] = {"scaling": Choice(tuple(_KEYS), "none"), **_SETTINGS}
_MOST_LISTED_FACTORS = 4096


def scaling_of(case: CaseSettings) -> dict[str, Any] | None:
    """The dict that a Hugging Face config would hold."""
    if case.scaling == "none":
        return None
    scaling = {"rope_type": case.scaling}
    for name in _KEYS[case.scaling]:
        value = _USUAL.get(name) if getattr(case, name) is None else getattr(case, name)
        if name == "untruncated":
            scaling["truncate"] = not value
        else:
            scaling["original_max_position_embeddings" if name == "original_context" else name] = value
    if case.scaling == "longrope":
        pairs = min(case.dim // 2, _MOST_LISTED_FACTORS)
        for key, largest in (("short_factor", 3), ("long_factor", 64)):
            steps = case.stream(key).integers(256 * (largest - 1), (pairs,)).tolist()
            scaling[key] = [1 + step / 256 for step in sorted(steps)]
    return scaling


def scaling_objection(case: CaseSettings) -> str | None:
    for name, param in _SETTINGS.items():
        if getattr(case, name) != param.default and name not in _KEYS[case.scaling]:
            return f"{name} has no meaning with scaling {case.scaling}"
    scaling = scaling_of(case) or {}
    if case.scaling == "llama3":
        return _llama3_objection(scaling, case.dim, case.base)
    if case.scaling == "longrope" and case.dim > 2 * _MOST_LISTED_FACTORS:
        return f"with longrope, dim must be at most {2 * _MOST_LISTED_FACTORS}"
    return _yarn_objection(scaling, case.dim, case.base) if case.scaling == "yarn" else None


def _llama3_objection(scaling: Scaling, dim: int, base: float) -> str | None:
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    if low != high:
        return "low_freq_factor must not exceed high_freq_factor" if low > high else None
    if base < 2 or _is_nearly_whole(_pair_that_turns(low, scaling, dim, base), dim):
        return (
            "with equal freq_factors, a pair lies so near the step that float32 could put it on either side"
        )
    return None


def _yarn_objection(scaling: Scaling, dim: int, base: float) -> str | None:
    if base < 2:
        return "yarn needs a base of at least 2"
    low, high = _yarn_range(scaling, dim, base)
    if low >= high:
        return "yarn's ramp, from beta_fast to beta_slow, must have a length"
    ends = _yarn_ends(scaling, dim, base) if scaling["truncate"] else ()
    if any(_is_nearly_whole(end, dim) for end in ends):
        return "an end of yarn's ramp is so near a whole number that float32 could truncate it either way"
    return None


def _is_nearly_whole(pair: float, dim: int) -> bool:
    return abs(pair - round(pair)) < 1e-6 * dim


def _pair_that_turns(times: float, scaling: Scaling, dim: int, base: float) -> float:
    """The index, not a whole one, of the pair that turns so many times in the original context."""
    return dim / 2 * math.log(scaling["original_max_position_embeddings"] / (2 * math.pi * times), base)


def _yarn_ends(scaling: Scaling, dim: int, base: float) -> list[float]:
    return [_pair_that_turns(scaling[key], scaling, dim, base) for key in ("beta_fast", "beta_slow")]


def _yarn_range(scaling: Scaling, dim: int, base: float) -> tuple[float, float]:
    low, high = _yarn_ends(scaling, dim, base)
    if scaling["truncate"]:
        low, high = math.floor(low), math.ceil(high)
    return max(low, 0), min(high, dim - 1)


def slowing(scaling: Scaling, frequencies: Tensor, base: float, positions: Tensor) -> Tensor:
    """What each frequency is multiplied by."""
    kind, pairs = scaling["rope_type"], len(frequencies)
    if kind == "linear":
        return torch.ones_like(frequencies) / float(scaling["factor"])
    original = scaling["original_max_position_embeddings"]
    if kind == "longrope":
        is_long = bool((positions >= original).any())
        return frequencies.new_tensor(scaling["long_factor" if is_long else "short_factor"]).reciprocal()
    # Fast pairs keep their frequency, slow ones have it divided by the factor, and a ramp joins the two.
    if kind == "llama3":
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        turns = frequencies * (original / (2 * math.pi))
        ramp = (high - turns) / (high - low) if high > low else (turns < low).to(turns.dtype)
    else:
        low, high = _yarn_range(scaling, 2 * pairs, base)
        # Divided first, so that the noise allows for a `low` that is held in float32.
        ramp = torch.arange(pairs, dtype=frequencies.dtype) / (high - low) - low / (high - low)
    multipliers: Tensor = 1 - ramp.clamp(0, 1) * (1 - 1 / scaling["factor"])
    return multipliers


def magnitude(scaling: Scaling) -> float:
    """What cos and sin are multiplied by."""
    if scaling["rope_type"] in ("linear", "llama3"):
        return 1.0
    if scaling["attention_factor"] is not None:
        return float(scaling["attention_factor"])
    stretch = math.log(max(1, scaling["factor"]))
    if scaling["rope_type"] == "longrope":
        return math.sqrt(1 + stretch / math.log(scaling["original_max_position_embeddings"]))
    # transformers reads these two only together.
    if scaling["mscale"] and scaling["mscale_all_dim"]:
        return float((1 + scaling["mscale"] * stretch / 10) / (1 + scaling["mscale_all_dim"] * stretch / 10))
    return 1 + stretch / 10
