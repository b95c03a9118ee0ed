"""What every state space kernel does before and after its recurrence."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic, stored
from .._shared.fused import fused


@dataclass(frozen=True)
class Style:
    """How a kernel computes, in float32. A fault overrides one method."""

    ops: Arithmetic = EXACT
    eager: bool = False
    """Whether each step's result is stored in the case's dtype, as in a model's plain code."""

    def kept(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return stored(x, dtype) if self.eager else x

    def exp(self, x: Tensor) -> Tensor:
        return _with_slope(x, self.ops.exp, lambda y: y)

    def softplus(self, x: Tensor) -> Tensor:
        def without_log1p(x: Tensor) -> Tensor:
            return x.where(x > 20, self.ops.log(1 + self.ops.exp(x)))

        return _with_slope(x, without_log1p, lambda _: self.ops.sigmoid(x.detach()))

    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        step = dt.float() if dt_bias is None else self.kept(dt + self.kept(dt_bias, dt.dtype), dt.dtype)
        return self.kept(self.softplus(step), dt.dtype) if softplus else step

    def with_skip(self, y: Tensor, x: Tensor, d: Tensor | None) -> Tensor:
        if d is not None:
            y = self.kept(y, x.dtype) + self.kept(self.kept(d, x.dtype)[:, None] * x, x.dtype)
        return y.to(x.dtype)


def _with_slope(x: Tensor, function: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]) -> Tensor:
    """Approximate functions work on bits, which autograd cannot follow."""
    y = function(x.detach())
    return fused(lambda _: (y, lambda dy: [dy * slope(y)]), x)


def for_each_head(grouped: Tensor, heads: int) -> Tensor:
    return grouped.float().repeat_interleave(heads // grouped.shape[1], 1)


class Batch:
    """Packed sequences, side by side and padded with zeros to a whole number of chunks."""

    def __init__(self, cu_seqlens: Tensor, chunk: int) -> None:
        lengths = cu_seqlens.diff()
        longest = max(1, int(lengths.max()))
        self.chunk = min(chunk, longest)
        self._real = torch.arange(longest + -longest % self.chunk) < lengths[:, None]
        self._places = self._real.flatten().nonzero()[:, 0]

    def padded(self, packed: Tensor) -> Tensor:
        """[T,H,W] as [chunks,B,H,chunk,W]."""
        rows = packed.new_zeros(self._real.numel(), *packed.shape[1:]).index_copy(0, self._places, packed)
        return rows.view(len(self._real), -1, self.chunk, *packed.shape[1:]).permute(1, 0, 3, 2, 4)

    def packed(self, padded: Tensor) -> Tensor:
        return padded.permute(1, 0, 3, 2, 4).flatten(0, 2).index_select(0, self._places)


def first_states(x: Tensor, b: Tensor, cu_seqlens: Tensor, initial_state: Tensor | None) -> Tensor:
    return (
        torch.zeros(len(cu_seqlens) - 1, *x.shape[1:], b.shape[2]) if initial_state is None else initial_state
    )
