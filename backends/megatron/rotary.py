"""Megatron's rotary embedding and its table."""

from __future__ import annotations

import torch
from torch import Tensor

from .config import transformer_config


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    from megatron.core.models.common.embeddings.rope_utils import apply_rotary_pos_emb

    # Megatron takes an angle and a length, and forms the tables itself. A rounded table is not on the
    # unit circle, so it needs both, in float64, to get the case's own table back.
    wide = torch.float64 if x.device.type in ("cpu", "cuda") else torch.float32
    cos, sin = (_per_channel(table.to(wide), interleaved) for table in (cos, sin))
    config = transformer_config(x.dtype, rotary_interleaved=interleaved)
    turned: Tensor = apply_rotary_pos_emb(x.transpose(0, 1), sin.atan2(cos), config, mscale=sin.hypot(cos))
    return turned.transpose(0, 1)


def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    from megatron.core.models.common.embeddings import RotaryEmbedding

    embedding = RotaryEmbedding(dim, rotary_percent=1.0, rotary_base=base)
    # Megatron takes a range of positions at a time.
    tables = [embedding.get_cos_sin(len(run), offset=run.start) for run in _runs(positions.tolist())]
    cos, sin = (torch.cat(pieces).to(dtype) for pieces in zip(*tables, strict=True))
    return cos, sin


def _per_channel(table: Tensor, interleaved: bool) -> Tensor:
    """From [batch, seq, pairs] to [seq, batch, 1, channels]."""
    doubled = table.repeat_interleave(2, dim=-1) if interleaved else table.repeat(1, 1, 2)
    return doubled.transpose(0, 1)[:, :, None]


def _runs(positions: list[int]) -> list[range]:
    runs = [range(0)]
    for position in positions:
        if position == runs[-1].stop:
            runs[-1] = range(runs[-1].start, position + 1)
        else:
            runs.append(range(position, position + 1))
    return runs
