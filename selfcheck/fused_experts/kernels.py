"""The correct fused experts that faults are planted in. A fault replaces one of their steps."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .._shared.ragged import buckets, in_row_order, padded_rows
from .._shared.sums import tiled_product
from .._shared.types import Kernel
from ..feed_forward.activations import ACTIVATIONS


@dataclass(frozen=True)
class Gate:
    activation: str
    limit: float | None
    alpha: float
    offset: float

    def clamped(self, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
        limit = self.limit
        return (gate, up) if limit is None else (gate.clamp(max=limit), up.clamp(-limit, limit))

    def activated(self, gate: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](gate) if self.alpha == 1 else gate * (self.alpha * gate).sigmoid()


@dataclass(frozen=True)
class Experts:
    """Like vLLM's: grouped products with float32 epilogues, whose results are stored in x's dtype."""

    product: Callable[[Tensor, Tensor], Tensor] = tiled_product
    """Rows [...,M,K] through matrices [...,N,K], in float32."""

    def project(self, rows: Tensor, counts: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Experts of like loads share one padded batch."""
        starts, results, places = counts.cumsum(0) - counts, [], []
        for experts in buckets(counts):
            padded, real = padded_rows(starts[experts], counts[experts])
            result = self.product(rows[padded], weight[experts])
            results.append((result if bias is None else result + bias[experts, None].float())[real])
            places.append(padded[real])
        return in_row_order(results, places)

    def activate(self, gate: Tensor, up: Tensor, options: Gate) -> Tensor:
        gate, up = options.clamped(gate.float(), up.float())
        return options.activated(gate) * (up + options.offset)

    def down(
        self, inner: Tensor, shares: Tensor, counts: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        return self.project(inner.to(weight.dtype), counts, weight, bias) * shares

    def combine(self, slots: Tensor, dtype: torch.dtype) -> Tensor:
        """Of the weighted results [T,k,C]."""
        return slots.to(dtype).float().sum(1).to(dtype)

    def copy(self, x: Tensor, slots: Tensor, k: int) -> Tensor:
        return x.float()[slots // k].to(x.dtype)

    def run(
        self,
        x: Tensor,
        gate_up_weight: Tensor,
        down_weight: Tensor,
        ids: Tensor,
        weights: Tensor,
        activation: str,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        limit: float | None = None,
        alpha: float = 1.0,
        offset: float = 0.0,
        weights_on_input: bool = False,
    ) -> Tensor:
        slots = ids.flatten().argsort(stable=True)[int((ids < 0).sum()) :]
        counts = ids.flatten()[slots].bincount(minlength=len(down_weight))
        rows, shares = self.copy(x, slots, ids.shape[1]), weights.flatten()[slots, None]
        if weights_on_input:
            rows, shares = (rows * shares.to(x.dtype)), torch.ones_like(shares)
        gate, up = self.project(rows, counts, gate_up_weight, gate_up_bias).to(x.dtype).chunk(2, -1)
        inner = self.activate(gate, up, Gate(activation, limit, alpha, offset))
        results = self.down(inner, shares, counts, down_weight, down_bias)
        in_slots = results.new_zeros(ids.numel(), x.shape[1]).index_copy(0, slots, results)
        return self.combine(in_slots.unflatten(0, ids.shape), x.dtype)


CORRECT: dict[str, Kernel] = {"fused_moe": Experts().run}
OPERANDS = {"fused_moe": "x ids weights gate_up_bias down_bias down_weight gate_up_weight"}
FORWARD_ONLY: tuple[str, ...] = ()
