"""The gated delta rule of Qwen3-Next, and Kimi Linear's, which has a decay for each channel."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called

from .._shared.delta_step import on_pool
from .base import backend, modeling

# By per_channel.
CHUNKED = {False: "qwen3_next.torch_chunk_gated_delta_rule", True: "kimi_linear.chunk_kimi_delta_attention"}
RECURRENT = {
    False: "qwen3_next.torch_recurrent_gated_delta_rule",
    True: "kimi_linear.recurrent_kimi_delta_attention",
}
MAX_CALLS = 64


def _rule(forms: dict[bool, str], scale: float, normalize_qk: bool, per_channel: bool) -> Callable[..., Any]:
    model, name = forms[per_channel].split(".")
    called(f"transformers.models.{model}.{name}")
    # Without its decorator, which hands the call to fla where that is installed.
    function = inspect.unwrap(getattr(modeling(model), name))

    def run(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor | None) -> Any:
        if not math.isclose(scale, q.shape[-1] ** -0.5):
            raise Unsupported("the scale is always 1/sqrt(key_dim)")
        if per_channel and q.shape[2] != v.shape[2]:
            raise Unsupported("Kimi Linear has a key head for each value head")
        return function(
            q,
            k,
            v,
            g,
            beta,
            initial_state=state,
            output_final_state=True,
            use_qk_l2norm_in_kernel=normalize_qk,
        )

    return run


@backend.kernel("gated_delta_rule", composed=True)
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    run = _rule(CHUNKED, scale, normalize_qk, per_channel)
    spans = list(itertools.pairwise(cu_seqlens.tolist()))
    if any(start == end for start, end in spans):
        raise Unsupported("each sequence is a call of its own, and a model makes none without tokens")
    if len(spans) > MAX_CALLS:
        raise Unsupported(f"each sequence is a call of its own, and over {MAX_CALLS} of them take too long")
    starts = [None] * len(spans) if initial_state is None else initial_state.split(1)
    results = [
        run(*(x[None, start:end] for x in (q, k, v, g, beta)), state)
        for (start, end), state in zip(spans, starts, strict=True)
    ]
    return torch.cat([y[0] for y, _ in results]), torch.cat([state for _, state in results])


@backend.kernel("gated_delta_step", composed=True)
def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    return on_pool(_rule(RECURRENT, scale, normalize_qk, per_channel), (q, k, v, g, beta), states, slots)
