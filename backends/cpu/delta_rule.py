"""The gated delta rule: in chunks for whole sequences, and one step on a pool of states."""

from __future__ import annotations

import torch
from torch import Tensor

from .base import backend, refuse_graphs

_CHUNK = 64
# With a decay for each channel, a chunk holds one for each pair of tokens and each channel.
_PER_CHANNEL_CHUNK = 16


def _for_value_heads(x: Tensor, heads: int, normalize: bool) -> Tensor:
    x = x.float()
    if normalize:
        x = x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
    return x.repeat_interleave(heads // x.shape[1], 1)


@backend.kernel("gated_delta_rule", calls="torch.linalg.solve_triangular and matmul", composed=True)
def gated_delta_rule(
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
) -> tuple[Tensor, Tensor]:
    refuse_graphs(v)
    lengths, heads, dtype = cu_seqlens.diff(), v.shape[1], v.dtype
    shape = (len(lengths), heads, k.shape[2], v.shape[2])
    state = g.new_zeros(shape) if initial_state is None else initial_state
    if not (longest := int(lengths.max())):
        return v.clone(), state.clone()
    size = min(longest, _PER_CHANNEL_CHUNK if per_channel else _CHUNK)
    real = torch.arange(longest + -longest % size, device=v.device) < lengths[:, None]

    def chunked(x: Tensor) -> Tensor:
        """[T,H,D] as [chunks,B,H,size,D]. The zeros that pad it leave the state alone."""
        padded = x.new_zeros(*real.shape, *x.shape[1:]).index_put((real,), x)
        return torch.unflatten(padded, 1, (-1, size)).permute(1, 0, 3, 2, 4)

    q, k = (chunked(_for_value_heads(x, heads, normalize_qk)) for x in (q, k))
    v, beta = chunked(v.float()), chunked(beta.float()[..., None])
    sums = chunked(g if per_channel else g[..., None]).cumsum(-2)

    future = torch.ones(size, size, dtype=torch.bool, device=v.device).triu(1)[..., None]
    decays = (sums[..., None, :] - sums[..., None, :, :]).masked_fill(future, -torch.inf).exp()
    if per_channel:
        scores, overlaps = (torch.stack([q, k], -2) @ (decays * k[..., None, :, :]).mT).unbind(-2)
    else:
        scores, overlaps = ((x @ k.mT) * decays[..., 0] for x in (q, k))
    given = beta * torch.cat([v, k * sums.exp()], -1)
    solved = torch.linalg.solve_triangular(beta * overlaps, given, upper=False, unitriangular=True)
    fresh, erasing = solved.split([v.shape[-1], k.shape[-1]], -1)

    last = sums[..., -1:, :]
    starts, written = [], []
    for values, eraser, keys, decay in zip(fresh, erasing, k * (last - sums).exp(), last.exp(), strict=True):
        starts.append(state)
        written.append(values - eraser @ state)
        state = decay.mT * state + keys.mT @ written[-1]
    y = (q * sums.exp()) @ torch.stack(starts) + scores @ torch.stack(written)
    return (y.permute(1, 0, 3, 2, 4).flatten(1, 2)[real] * scale).to(dtype), state


@backend.kernel("gated_delta_step", calls="torch.matmul", composed=True)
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
) -> tuple[Tensor, Tensor]:
    refuse_graphs(v)
    q, k = (_for_value_heads(x, v.shape[1], normalize_qk)[:, :, None] for x in (q, k))
    slots = slots.long()
    state = states[slots] * (g if per_channel else g[..., None]).exp()[..., None]
    state = state.addcmul(k.mT, beta[..., None, None] * (v[:, :, None] - k @ state))
    real = slots != -1
    states[slots[real]] = state[real]
    return ((q @ state)[:, :, 0] * scale).to(v.dtype), states
