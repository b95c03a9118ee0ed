"""gpt-oss's attention, which defines sinks."""

from __future__ import annotations

import math
from types import SimpleNamespace

from torch import Tensor

from kconform import Unsupported

from .._shared.sdpa_conversion import Window, query_positions, visible_keys
from .base import backend, modeling


@backend.kernel("attention", calls="transformers gpt_oss.eager_attention_forward")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: Window,
    mask: Tensor | None,
    bias: Tensor | None,
    sinks: Tensor | None,
    v_dim: int | None,
) -> Tensor:
    if sinks is None:
        raise Unsupported("gpt-oss's attention always has sinks")
    # One additive mask serves for all that hides a key, and for the bias.
    if (visible := visible_keys(query_positions(q, k), k.shape[2], causal, window, mask)) is not None:
        bias = (q.new_zeros(()) if bias is None else bias).where(visible, -math.inf)
    # The model holds its sinks in its own dtype.
    layer = SimpleNamespace(
        sinks=sinks.to(q.dtype), num_key_value_groups=q.shape[1] // k.shape[1], training=False
    )
    y: Tensor = modeling("gpt_oss").eager_attention_forward(layer, q, k, v, bias, scale)[0]
    return y.transpose(1, 2)
