"""Correct fused experts. They differ in what they store in 16 bits, and in where the weight goes."""

from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.sums import matrix_unit, split_k
from ..feed_forward.kernels import fused_linear
from .kernels import CORRECT, Experts, Gate

catalogue = Catalogue()


class Eager(Experts):
    """Every step is stored, and so are the running sums over a token's experts, in both directions."""

    def activate(self, gate: Tensor, up: Tensor, options: Gate) -> Tensor:
        gate, up = options.clamped(gate, up)
        return options.activated(gate) * (up + options.offset)

    def down(
        self, inner: Tensor, shares: Tensor, counts: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        return self.project(inner, counts, weight, bias).to(inner.dtype) * shares.to(inner.dtype)

    def combine(self, slots: Tensor, dtype: torch.dtype) -> Tensor:
        first, *rest = slots.unbind(1)
        return sum(rest, first)

    def copy(self, x: Tensor, slots: Tensor, k: int) -> Tensor:
        return torch.stack([x.clone() for _ in range(k)], 1).flatten(0, 1)[slots]


class WeightBeforeDown(Experts):
    def down(
        self, inner: Tensor, shares: Tensor, counts: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        results = self.project((inner * shares).to(weight.dtype), counts, weight, None)
        return results if bias is None else results + shares * bias.float().repeat_interleave(counts, 0)


catalogue.correct("fused_moe", "eager steps, with running sums in 16 bits", plain=True)(
    Eager(lambda rows, weight: fused_linear(split_k, rows, weight).float()).run
)
catalogue.correct("fused_moe", "like vLLM: float32 epilogues, the weight after the down product")(
    CORRECT["fused_moe"]
)
catalogue.correct("fused_moe", "like Megatron: tensor cores, the weight before the down product")(
    WeightBeforeDown(lambda rows, weight: fused_linear(matrix_unit, rows, weight).float()).run
)


@catalogue.correct("fused_moe", "float32 throughout")
def wide(x: Tensor, ids: Tensor, **others: Any) -> Any:
    others = {name: each.float() if isinstance(each, Tensor) else each for name, each in others.items()}
    return CORRECT["fused_moe"](x=x.float(), ids=ids, **others).to(x.dtype)
