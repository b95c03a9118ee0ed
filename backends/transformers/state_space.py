"""Mamba-2's scan in chunks, and its state update."""

from __future__ import annotations

import inspect
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported

from .base import backend, modeling

# Mamba2Config's default.
_CHUNK = 256


def _own_code(name: str) -> Any:
    """Without the decorator that hands the call to mamba_ssm where that is installed."""
    return inspect.unwrap(getattr(modeling("mamba2"), name))


@backend.kernel("ssm_scan", calls="transformers.mamba2_chunk_scan", composed=True)
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    d: Tensor | None,
    dt_bias: Tensor | None,
    softplus: bool,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    bounds = list(pairwise(cu_seqlens.tolist()))
    if any(start == end for start, end in bounds):
        raise Unsupported("it takes one sequence at a time, which must have a token")
    outputs, final_states = [], []
    for index, (start, end) in enumerate(bounds):
        tokens = (None, slice(start, end))
        y, final_state = _own_code("mamba2_chunk_scan")(
            x[tokens],
            dt[tokens],
            a,
            b[tokens],
            c[tokens],
            # Short sequences would spend all their time on padding.
            chunk_size=_CHUNK if end - start > _CHUNK // 2 else 16,
            D=d,
            dt_bias=dt_bias,
            initial_states=None if initial_state is None else initial_state[index, None],
            dt_softplus=softplus,
            return_final_states=True,
        )
        outputs.append(y[0])
        final_states.append(final_state)
    return torch.cat(outputs).to(x.dtype), torch.cat(final_states)


@backend.kernel("ssm_step", calls="transformers.mamba2_selective_state_update", composed=True)
def ssm_step(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    d: Tensor | None,
    dt_bias: Tensor | None,
    softplus: bool,
) -> tuple[Tensor, Tensor]:
    # It has no pool: it updates one state for each row, in place.
    rows, real = states[slots.long()].contiguous(), slots != -1
    skip, bias = (None if each is None else each[:, None] for each in (d, dt_bias))
    update = _own_code("mamba2_selective_state_update")
    y = update(rows, x, dt[..., None], a[:, None, None], b, c, skip, bias, softplus)
    states[slots[real].long()] = rows[real]
    return y, states
