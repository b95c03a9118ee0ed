"""Dropouts that scale in other ways."""

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .kernels import dropout, uniform

catalogue = Catalogue()
catalogue.correct("dropout", "in float32")(dropout)


@catalogue.correct("dropout", "divides by 1 - p in the case's dtype")
def dividing(x: Tensor, p: float, seed: int) -> Tensor:
    kept = uniform(x.numel(), seed).view(x.shape) < 1 - p
    return x * kept / torch.tensor(1 - p, dtype=x.dtype)
