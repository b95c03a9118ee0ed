"""The correct router that faults are planted in. A fault replaces one of its steps."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.types import Kernel, Pair
from ..softmax.kernels import softmax


@dataclass(frozen=True)
class Router:
    ops: Arithmetic = EXACT

    def scores(self, logits: Tensor, score: str) -> Tensor:
        return (
            self.ops.sigmoid(logits.float()) if score == "sigmoid" else softmax(logits.float(), ops=self.ops)
        )

    def merits(self, scores: Tensor, bias: Tensor) -> Tensor:
        return scores + bias

    def group_merits(self, merits: Tensor, biased: bool) -> Tensor:
        """Of merits [T,groups,size]."""
        return merits.topk(2).values.sum(-1) if biased else merits.amax(-1)

    def kept_groups(self, merits: Tensor, count: int) -> Tensor:
        return torch.zeros_like(merits, dtype=torch.bool).scatter(1, self.best(merits, count), True)

    def exclude(self, merits: Tensor, excluded: Tensor) -> Tensor:
        return merits.masked_fill(excluded, -math.inf)

    def best(self, merits: Tensor, count: int) -> Tensor:
        return merits.topk(count).indices

    def weights(self, scores: Tensor, bias: Tensor, ids: Tensor) -> Tensor:
        return scores.gather(1, ids)

    def normalized(self, weights: Tensor) -> Tensor:
        return weights * self.ops.reciprocal(self.ops.sum(weights))

    def route(
        self,
        logits: Tensor,
        k: int,
        score: str,
        bias: Tensor | None = None,
        groups: int | None = None,
        top_groups: int | None = None,
        renormalize: bool = False,
        factor: float = 1.0,
    ) -> Pair:
        scores = self.scores(logits, score)
        added = torch.zeros(logits.shape[1]) if bias is None else bias
        merits = self.merits(scores, added)
        if groups and top_groups:
            merits = merits.unflatten(1, (groups, -1))
            kept = self.kept_groups(self.group_merits(merits, bias is not None), top_groups)
            merits = self.exclude(merits, ~kept[..., None]).flatten(1)
        ids = self.best(merits, k)
        weights = self.weights(scores, added, ids)
        return (self.normalized(weights) if renormalize else weights) * factor, ids.int()


CORRECT: dict[str, Kernel] = {"moe_route": Router().route}
OPERANDS = {"moe_route": "logits bias"}
FORWARD_ONLY: tuple[str, ...] = ("moe_route",)
