"""The correct gated delta rules that faults are planted in."""

import torch
from torch import Tensor

from .._shared.arithmetic import APPROXIMATE, EXACT, Arithmetic
from .._shared.fused import fused
from .._shared.types import Kernel, Pair
from .chunked import Chunked, normalized


def approximate_exp(x: Tensor) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Kernel]:
        y = APPROXIMATE.exp(x)
        return y, lambda upstream: [upstream * y]

    return fused(run, x)


def _prepared(x: Tensor, heads: int, normalize: bool) -> Tensor:
    return (normalized(x) if normalize else x.float()).repeat_interleave(heads // x.shape[1], 1)


def token_by_token(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> Pair:
    lengths, heads = cu_seqlens.diff(), v.shape[1]
    shape = (len(lengths), heads, k.shape[2], v.shape[2])
    state = torch.zeros(shape) if initial_state is None else initial_state.clone()
    real = torch.arange(int(lengths.max())) < lengths[:, None]

    def steps(x: Tensor, padding: float = 0) -> tuple[Tensor, ...]:
        return x.new_full((*real.shape, *x.shape[1:]), padding).index_put((real,), x).unbind(1)

    q, k = (_prepared(x, heads, normalize_qk)[..., None] for x in (q, k))
    decays = approximate_exp(g if per_channel else g[..., None])[..., None]
    rows = (q * scale, k, v.float()[:, :, None], beta.float()[..., None, None])
    outputs = []
    for query, key, value, rate, decay in zip(*map(steps, rows), steps(decays, 1), strict=True):
        state = state * decay
        state = state.addcmul(key, rate * (value - (state * key).sum(2, keepdim=True)))
        outputs.append((state * query).sum(2))
    return torch.stack(outputs, 1)[real].to(v.dtype) if outputs else v.clone(), state


def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool = False,
    per_channel: bool = False,
    ops: Arithmetic = EXACT,
) -> Pair:
    """It returns a new pool."""
    q, k = (_prepared(x, v.shape[1], normalize_qk)[..., None] for x in (q, k))
    state = states[slots.long()] * ops.exp(g if per_channel else g[..., None])[..., None]
    state = state + k * (beta[..., None, None] * (v[:, :, None] - ops.sum(state * k, 2)))
    real = slots != -1
    y = ops.sum(state * (q * scale), 2)[:, :, 0]
    return y.to(v.dtype), states.index_put((slots[real].long(),), state[real])


CORRECT: dict[str, Kernel] = {"gated_delta_rule": Chunked(32), "gated_delta_step": gated_delta_step}
OPERANDS = {
    "gated_delta_rule": "q k v g beta initial_state cu_seqlens",
    "gated_delta_step": "q k v g beta states slots",
}
FORWARD_ONLY: tuple[str, ...] = ("gated_delta_step",)
