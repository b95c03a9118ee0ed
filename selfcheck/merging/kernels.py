"""The correct merge of two attentions that faults are planted in."""

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.functions import finite_or_zero
from .._shared.types import Kernel, Pair


def weighted(out_a: Tensor, out_b: Tensor, share_a: Tensor, share_b: Tensor) -> Tensor:
    return (out_a.float() * share_a[..., None] + out_b.float() * share_b[..., None]).to(out_a.dtype)


def merge_attention(
    out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor, ops: Arithmetic = EXACT
) -> Pair:
    peak = torch.maximum(lse_a, lse_b)
    mass_a, mass_b = (ops.exp(lse - finite_or_zero(peak)) for lse in (lse_a, lse_b))
    total = (mass_a + mass_b).masked_fill(peak == -torch.inf, 1)
    inverse = ops.reciprocal(total)
    return weighted(out_a, out_b, mass_a * inverse, mass_b * inverse), peak + ops.log(total)


CORRECT: dict[str, Kernel] = {"merge_attention": merge_attention}
OPERANDS = {"merge_attention": "out_a out_b lse_a lse_b"}
FORWARD_ONLY: tuple[str, ...] = ("merge_attention",)
