"""The errors of the reduced modes that a kernel may declare for its products."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import torch
from torch import Tensor

from kconform.noise.draws import Noise
from kconform.noise.precision import FLOAT32

# TF32 keeps 10 fraction bits.
_TF32_UNIT = 2.0**-11
# Some devices cut the other bits off. On average, that shrinks a product of two factors by this share.
_TF32_SHRINKAGE = 1.44 * _TF32_UNIT
# The last place of a float8 unit's accumulator, as a share of the running sum.
_FP8_SUM_UNIT = 2.0**-13
# The unit adds this many terms in one step.
_STEP_TERMS = 32
# The mean loss of one cut, in last places of the final sum: the running sum is smaller for most of the way.
_MEAN_LOSS = 0.25


def in_effect(declared: Collection[str], arguments: Iterable[object]) -> frozenset[str]:
    """Only float8 codes go through a float8 unit."""
    has_codes = any(
        isinstance(each, Tensor) and each.is_floating_point() and each.element_size() == 1
        for each in arguments
    )
    return frozenset(mode for mode in declared if has_codes or mode != "fp8_sums")


def _uses_tf32(noise: Noise) -> bool:
    # 16-bit factors lose nothing in TF32, and float64 products do not use it.
    return "tf32" in noise.reduced and noise.precision is FLOAT32


def spare_bias(noise: Noise, result: Tensor, bias: Tensor) -> None:
    """Call it before `tf32`. Only the products shrink, which shows where the bias cancels them."""
    if _uses_tf32(noise):
        result.add_(bias, alpha=_TF32_SHRINKAGE * noise.amplitude)


def tf32(noise: Noise, result: Tensor) -> float:
    """Shrinks a product's result, and gives the unit of each term's own error."""
    if not _uses_tf32(noise):
        return 0.0
    result.mul_(1 - _TF32_SHRINKAGE * noise.amplitude)
    # Both factors may be cut off, which scatters a term more than one rounding does.
    return math.sqrt(2) * _TF32_UNIT


def fp8_sums(noise: Noise, result: Tensor, left: Tensor, right: Tensor) -> None:
    """Each term is cut toward zero at the accumulator's last place, and so is the sum after each step.

    Terms of one sign all lose the same way. The sum may run over all terms before it reaches float32.
    """
    terms = left.shape[-1]
    size = (left.square() @ right.square()).addcmul_(result, result).sqrt_()
    cuts = (left.sign() @ right.sign()).square_().add_(4 * terms + (terms / _STEP_TERMS) ** 2 + 16).sqrt_()
    noise.add(result, torch.mul(size, cuts), _FP8_SUM_UNIT * _MEAN_LOSS)
