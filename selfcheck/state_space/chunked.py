"""The scan as matrix products over chunks, with operands in the case's dtype and float32 states."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._shared.arithmetic import stored
from .._shared.planting import with_gradient, with_values
from .._shared.types import Pair
from .steps import Batch, Style, first_states, for_each_head


@dataclass(frozen=True)
class Chunked(Style):
    chunk: int = 64
    by_differences: bool = False
    """Whether the decay's gradient is a running sum of dy·y - dx·x, from results that were rounded."""

    def running_sum(self, log_decay: Tensor, dtype: torch.dtype) -> Tensor:
        # torch's own runs in float64.
        return with_values(
            log_decay.cumsum(-2), lambda _: torch.from_numpy(np.cumsum(log_decay.detach().numpy(), -2))
        )

    def between(self, total: Tensor) -> Tensor:
        """The decay from each token to each later one."""
        future = torch.ones(total.shape[-2], total.shape[-2], dtype=torch.bool).triu(1)
        return self.exp((total - total.mT).masked_fill(future, -math.inf))

    def carried(self, state: Tensor, decay: Tensor, index: int) -> Tensor:
        """What is left of the state before chunk `index` at that chunk's end."""
        return state * decay

    def handed_on(self, state: Tensor, index: int) -> Tensor:
        """The state as chunk `index` gets it."""
        return state


def narrow_product(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    return with_gradient(stored(left, dtype) @ stored(right, dtype), lambda dy: stored(dy, dtype))


def chunked_scan(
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
    style: Chunked = Chunked(),
) -> Pair:
    dtype, batch = x.dtype, Batch(cu_seqlens, style.chunk)
    state = first_states(x, b, cu_seqlens, initial_state)

    def kept(values: Tensor) -> Tensor:
        return style.kept(values, dtype)

    def product(left: Tensor, right: Tensor) -> Tensor:
        return kept(narrow_product(left, right, dtype))

    step = batch.padded(style.step_sizes(dt, dt_bias, softplus)[..., None])
    values, b, c = map(batch.padded, (x.float(), for_each_head(b, len(a)), for_each_head(c, len(a))))
    total = style.running_sum(step * a[:, None, None], dtype)
    if style.eager:
        values, step = kept(values * step), torch.ones_like(step)
    # Zero, but what it multiplies goes into the decay's gradient.
    lever = total - total.detach()

    def levered(values: Tensor, lever: Tensor) -> Tensor:
        return values + lever * stored(values.detach(), dtype) if style.by_differences else values

    total, values = total.detach() if style.by_differences else total, levered(values, -lever)
    between, from_start = style.between(total), style.exp(total)
    added = product(values.mT, b * (between[..., -1, :, None] * step))
    starts = []
    for index, (update, decay, last) in enumerate(
        zip(added, from_start[..., -1:, :], lever[..., -1:, :], strict=True)
    ):
        starts.append(style.handed_on(state, index))
        state = levered(style.carried(starts[-1], decay, index) + update, last)
    inner = product(product(c, b.mT) * kept(between) * step.mT, values)
    outer = kept(product(c, torch.stack(starts).mT) * kept(from_start))
    return style.with_skip(batch.packed(levered(inner + outer, lever)), x, d), state
