"""The scan token by token, and the single step."""

import numpy as np
import torch
from torch import Tensor

from .._shared.fused import Backward, fused
from .._shared.types import Pair
from .steps import Batch, Style, first_states, for_each_head

_FUSED = Style()


def _accumulate(terms: Tensor, decays: Tensor) -> Tensor:
    """In place along the first axis: each term gains what is left of the one before."""
    rows = terms.numpy()
    for before, row, decay in zip(rows, rows[1:], decays.numpy(), strict=False):
        row += before * decay
    return terms


def recurrent_scan(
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
    style: Style = _FUSED,
) -> Pair:
    """All in float32. The decay's gradient is a running sum of dc·c - db·b over the whole sequence."""

    def run(drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, first: Tensor) -> tuple[Tensor, Backward]:
        decay = style.ops.exp(log_decay)
        states = drive.mT * b
        states[0] += first * decay[0]
        y = c @ _accumulate(states, decay[1:]).mT

        def backward(upstream: Tensor) -> list[Tensor]:
            dy, d_final = upstream[: y.numel()].view_as(y), upstream[y.numel() :].view_as(first)
            later = (dy.mT * c).flip(0)
            later[0] += d_final
            d_states = _accumulate(later, decay.flip(0)).flip(0)
            db, dc = drive @ d_states, dy @ states
            terms = (dc * c - db * b).sum(-1, keepdim=True)
            terms[-1] += (d_final * states[-1]).sum((-2, -1), keepdim=True)
            d_log_decay = torch.from_numpy(np.cumsum(terms.flip(0).numpy(), 0)).flip(0)
            return [b @ d_states.mT, d_log_decay, db, dc, d_states[0] * decay[0]]

        return torch.cat([y.flatten(), states[-1].flatten()]), backward

    batch, first = Batch(cu_seqlens, 1), first_states(x, b, cu_seqlens, initial_state)
    step = style.step_sizes(dt, dt_bias, softplus)[..., None]
    packed = (step * x, step * a[:, None], for_each_head(b, len(a)), for_each_head(c, len(a)))
    drive, *others = (batch.padded(each).contiguous() for each in packed)
    y, final_state = fused(run, drive, *others, first).split([drive.numel(), first.numel()])
    return style.with_skip(batch.packed(y.view_as(drive)), x, d), final_state.view_as(first)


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
    style: Style = _FUSED,
) -> Pair:
    def kept(values: Tensor) -> Tensor:
        return style.kept(values, x.dtype)

    step, real = style.step_sizes(dt, dt_bias, softplus)[..., None, None], slots >= 0
    b, c = for_each_head(b, len(a))[:, :, None], for_each_head(c, len(a))[:, :, None]
    advanced = states[slots.long()] * style.exp(step * a[:, None, None]) + kept(kept(step * b) * x[..., None])
    y = style.ops.sum(kept(advanced) * c).squeeze(-1)
    return style.with_skip(y, x, d), states.index_put((slots[real].long(),), advanced[real])
