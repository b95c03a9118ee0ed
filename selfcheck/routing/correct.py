"""Correct routers. They round differently, and break ties differently."""

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, LOG2_E, SEQUENTIAL
from .._shared.functions import flushed_exp2, mirrored_sigmoid
from .._shared.sums import lane_sum
from .._shared.types import Pair
from .kernels import Router

catalogue = Catalogue()


class TiesToTheFirst(Router):
    def best(self, merits: Tensor, count: int) -> Tensor:
        return merits.argsort(dim=1, descending=True, stable=True)[:, :count]

    def normalized(self, weights: Tensor) -> Tensor:
        return weights / (self.ops.sum(weights) + 1e-20)


class TiesToTheLast(Router):
    def scores(self, logits: Tensor, score: str) -> Tensor:
        wide = logits.float()
        if score == "sigmoid":
            return mirrored_sigmoid(wide)
        weights = flushed_exp2((wide - wide.amax(-1, keepdim=True)) * LOG2_E)
        return weights / lane_sum(weights, 32)

    def best(self, merits: Tensor, count: int) -> Tensor:
        return merits.argsort(dim=1, stable=True)[:, -count:]


class TanhUnlessFaint(TiesToTheFirst):
    def scores(self, logits: Tensor, score: str) -> Tensor:
        scores = super().scores(logits, score)
        if score == "softmax":
            return scores
        return scores.where(logits.amax(-1, keepdim=True) > -16, logits.float().sigmoid())


catalogue.correct("moe_route", "float32 throughout", plain=True)(Router().route)
catalogue.correct("moe_route", "approximate functions, ties to the first")(TiesToTheFirst(APPROXIMATE).route)
catalogue.correct("moe_route", "polynomial sigmoid, worst first, ties to the last")(TiesToTheLast().route)
catalogue.correct("moe_route", "sequential sums, sigmoid by way of tanh")(TanhUnlessFaint(SEQUENTIAL).route)


@catalogue.correct("moe_route", "like gpt-oss and Llama 4: chooses on the logits, then scores the chosen")
def on_logits(logits: Tensor, k: int, score: str, renormalize: bool = False, factor: float = 1.0) -> Pair:
    best, ids = logits.float().topk(k, sorted=False)
    if score == "softmax":
        weights = best.softmax(-1) if renormalize else logits.float().softmax(-1).gather(1, ids)
    else:
        weights = torch.nn.functional.logsigmoid(best).softmax(-1) if renormalize else best.sigmoid()
    return weights * factor, ids.to(torch.int16)
