"""Correct fused losses: in each style of arithmetic, as libraries store them, and as models write them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import STYLES
from .._shared.types import Pair
from .kernels import ChunkedLoss

OP = "linear_cross_entropy"
catalogue = Catalogue()


class WholeLogSumExp(ChunkedLoss):
    def normalised(self, logits: Tensor) -> Pair:
        return logits, logits.logsumexp(-1, keepdim=True)


for name, ops in STYLES.items():
    catalogue.correct(OP, name)(ChunkedLoss(ops))
catalogue.correct(OP, "like Liger: stored logits, and gradients that are stored before they are scaled")(
    WholeLogSumExp(chunks=16, narrow=True)
)


@catalogue.correct(OP, "eager steps, each in x's dtype", plain=True)
def _eager(x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, softcap: float | None) -> Tensor:
    logits = F.linear(x, weight)
    if softcap is not None:
        logits = softcap * (logits / softcap).tanh()
    # torch's CPU kernel stores a row's total in the logits' dtype, where many like logits overflow.
    logits = logits.float() if len(weight) > torch.finfo(x.dtype).max else logits
    losses = F.cross_entropy(logits, target, ignore_index=ignore_index, reduction="none")
    return (losses.float().sum() / (target != ignore_index).sum()).to(x.dtype).float()
