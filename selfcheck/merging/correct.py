"""Correct merges of two attentions."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, LOG2_E
from .._shared.functions import finite_or_zero
from .._shared.types import Pair
from .kernels import merge_attention

catalogue = Catalogue()
correct = partial(catalogue.correct, "merge_attention")

correct("like vLLM: subtracts the larger lse, approximate functions")(
    partial(merge_attention, ops=APPROXIMATE)
)


@correct("stores each step", plain=True)
def _stepwise(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
    lse = torch.logaddexp(lse_a, lse_b)
    share_a, share_b = ((part - finite_or_zero(lse)).exp().to(out_a.dtype) for part in (lse_a, lse_b))
    return out_a * share_a[..., None] + out_b * share_b[..., None], lse


@correct("like FlashInfer: in base 2, divides last")
def _in_base_2(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
    parts = torch.stack([lse_a, lse_b]) * LOG2_E
    peak = finite_or_zero(parts.amax(0))
    masses = (parts - peak).exp2()
    total = masses.sum(0)
    mixed = (torch.stack([out_a, out_b]) * masses[..., None]).sum(0)
    return (mixed / total.clamp_min(1)[..., None]).to(out_a.dtype), (peak + total.log2()) * math.log(2)


@correct("like ring attention: moves from a toward b by a sigmoid")
def _by_sigmoid(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
    no_a = lse_a == -math.inf
    lead = (lse_a - lse_b).masked_fill(no_a, -math.inf)
    out = out_a - (-lead).sigmoid()[..., None] * (out_a - out_b)
    return out.to(out_a.dtype), lse_b.where(no_a, lse_a - F.logsigmoid(lead))
