"""From the attention ops' arguments to those of torch's scaled_dot_product_attention."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

Window = tuple[int, int] | None


def visible_keys(
    position: Tensor, keys: int, causal: bool, window: Window, mask: Tensor | None
) -> Tensor | None:
    """One boolean mask for all that hides a key, or None. `position` is [...,Sq,1]."""
    ahead = torch.arange(keys, device=position.device) - position
    left, right = window or (-1, -1)
    for wanted, bound, sign in ((causal, 0, 1), (right != -1, right, 1), (left != -1, left, -1)):
        if wanted:
            mask = sign * ahead <= bound if mask is None else mask & (sign * ahead <= bound)
    return mask


def score_bias(
    position: Tensor, keys: int, alibi_slopes: Tensor | None, bias: Tensor | None
) -> Tensor | None:
    """All that is added to the scores, or None."""
    if alibi_slopes is None:
        return bias
    alibi = -alibi_slopes[:, None, None] * (torch.arange(keys, device=position.device) - position).abs()
    return alibi if bias is None else bias + alibi


def query_positions(q: Tensor, k: Tensor) -> Tensor:
    return torch.arange(q.shape[2], device=q.device)[:, None] + k.shape[2] - q.shape[2]


def sdpa_arguments(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    position: Tensor | None = None,
) -> dict[str, Any]:
    arguments: dict[str, Any] = {"query": q, "key": k, "value": v, "scale": scale}
    if q.shape[1] != k.shape[1]:
        if torch.__version__ >= "2.5":
            arguments["enable_gqa"] = True
        else:
            group = q.shape[1] // k.shape[1]
            arguments.update(key=k.repeat_interleave(group, 1), value=v.repeat_interleave(group, 1))
    # torch's own causal mask starts at the top left, which is ours only in a square.
    if q.shape[2] == k.shape[2] and all(
        each is None for each in (window, alibi_slopes, mask, bias, position)
    ):
        return {**arguments, "is_causal": causal}
    position = query_positions(q, k) if position is None else position
    visible = visible_keys(position, k.shape[2], causal, window, mask)
    added = score_bias(position, k.shape[2], alibi_slopes, bias)
    if added is not None:
        added = (added if visible is None else added.where(visible, -math.inf)).to(q.dtype)
    combined = visible if added is None else added
    return {
        **arguments,
        "attn_mask": combined[(None,) * (4 - combined.dim())] if combined is not None else None,
    }
