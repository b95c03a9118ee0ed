"""Megatron's rotary embedding and its table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called

from .config import transformer_config

_LLAMA3 = {"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}
# Up to this many rows that nobody asked for cost less than one more call.
_LONGEST_GAP = 32


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    from megatron.core.models.common.embeddings.rope_utils import apply_rotary_pos_emb

    # Megatron takes an angle and a length, and forms the tables itself. A rounded table is not on the
    # unit circle, so it needs both, in float64, to get the case's own table back.
    wide = torch.float64 if x.device.type in ("cpu", "cuda") else torch.float32
    cos, sin = (_per_channel(table.to(wide), interleaved) for table in (cos, sin))
    config = transformer_config(x.dtype, rotary_interleaved=interleaved)
    turned: Tensor = apply_rotary_pos_emb(x.transpose(0, 1), sin.atan2(cos), config, mscale=sin.hypot(cos))
    return turned.transpose(0, 1)


def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Mapping[str, Any] | None,
    sections: Sequence[int] | None,
) -> tuple[Tensor, Tensor]:
    options = {"kv_channels": dim, "rotary_percent": 1.0, "rotary_base": base}
    if sections:
        cos, sin = _multimodal_tables(positions, sections, scaling, options)
        return cos.to(dtype), sin.to(dtype)
    if scaling and scaling["rope_type"] == "yarn":
        of_range = _yarn_tables(scaling, options)
    else:
        of_range = _plain_tables(scaling, options)
    # Megatron takes a range of positions at a time.
    ranges = _ranges(positions.unique().tolist())
    covered = torch.cat([torch.arange(each.start, each.stop) for each in ranges]).to(positions.device)
    rows = torch.searchsorted(covered, positions.contiguous())
    tables = [of_range(len(each), each.start) for each in ranges]
    cos, sin = (
        torch.cat(pieces).flatten(1)[rows, : dim // 2].to(dtype) for pieces in zip(*tables, strict=True)
    )
    return cos, sin


def _plain_tables(scaling: Mapping[str, Any] | None, options: dict[str, Any]) -> Any:
    from megatron.core.models.common.embeddings import RotaryEmbedding

    called("megatron.core RotaryEmbedding")
    if scaling is None or scaling["rope_type"] == "linear":
        stretch = scaling and scaling["factor"]
        return RotaryEmbedding(**options, seq_len_interpolation_factor=stretch).get_cos_sin
    if any(scaling.get(key) != value for key, value in _LLAMA3.items()):
        raise Unsupported("Megatron has no longrope, and of llama3's keys only the factor can be set")
    return RotaryEmbedding(**options, rope_scaling=True, rope_scaling_factor=scaling["factor"]).get_cos_sin


def _yarn_tables(scaling: Mapping[str, Any], options: dict[str, Any]) -> Any:
    from megatron.core.models.common.embeddings import YarnRotaryEmbedding

    if scaling["attention_factor"] is not None:
        raise Unsupported("Megatron always derives the attention factor")
    called("megatron.core YarnRotaryEmbedding")
    keys = ("original_max_position_embeddings", "beta_fast", "beta_slow", "mscale", "mscale_all_dim")
    return YarnRotaryEmbedding(
        **options,
        **{key: scaling[key] or None for key in keys},  # To transformers, an mscale of 0 is one not given.
        scaling_factor=scaling["factor"],
        correction_range_round_to_int=scaling["truncate"],
    ).get_cached_cos_sin


def _multimodal_tables(
    positions: Tensor, sections: Sequence[int], scaling: Mapping[str, Any] | None, options: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    from megatron.core.models.common.embeddings import MultimodalRotaryEmbedding

    if scaling and scaling["rope_type"] != "linear":
        raise Unsupported("Megatron's multimodal positions take linear scaling only")
    called("megatron.core MultimodalRotaryEmbedding", composed=True)
    embedding = MultimodalRotaryEmbedding(
        **options, seq_len_interpolation_factor=scaling and scaling["factor"]
    )
    # It gives angles, whose cosine and sine `apply_rotary_pos_emb` takes.
    angles = embedding(positions[:, None], list(sections))[:, 0, 0, : sum(sections)]
    return angles.cos(), angles.sin()


def _per_channel(table: Tensor, interleaved: bool) -> Tensor:
    """From [batch, seq, pairs] to [seq, batch, 1, channels]."""
    doubled = table.repeat_interleave(2, dim=-1) if interleaved else table.repeat(1, 1, 2)
    return doubled.transpose(0, 1)[:, :, None]


def _ranges(ascending: list[int]) -> list[range]:
    ranges = [range(1)]
    for position in ascending:
        if position < ranges[-1].stop + _LONGEST_GAP:
            ranges[-1] = range(ranges[-1].start, position + 1)
        else:
            ranges.append(range(position, position + 1))
    return ranges
