"""Elementary functions as kernel libraries evaluate them, in float32."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .arithmetic import LOG2_E

# Published coefficients, highest power first.
FLASH_EXP2 = (0.07711908966302872, 0.22756439447402954, 0.6951461434364319, 1.0)
ONEDNN_EXP = (0.00828929059, 0.0418978221, 0.166676521, 0.499991506, 0.999999701, 1.0)
MLAS_ERF_NEAR = (-5.99104969e-4, 4.99339588e-3, -2.67667342e-2, 1.12818025e-1, -3.76124859e-1, 1.28379151e-1)
MLAS_ERF_FAR = (
    1.72948930e-5,
    -3.83208680e-4,
    3.88393435e-3,
    -2.42545605e-2,
    1.06777847e-1,
    6.34846687e-1,
    1.28717512e-1,
)
MLAS_TANH_NUMERATOR = (
    -2.76076847742355e-16,
    2.00018790482477e-13,
    -8.60467152213735e-11,
    5.12229709037114e-08,
    1.48572235717979e-05,
    6.37261928875436e-04,
    4.89352455891786e-03,
)
MLAS_TANH_DENOMINATOR = (
    1.19825839466702e-06,
    1.18534705686654e-04,
    2.2684346324390e-03,
    4.89352518554385e-03,
)
SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


def fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """a·b + c without rounding the product, which float64 holds exactly."""
    return (a.double() * b.double() + c.double()).float()


def horner(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total, *rest = torch.tensor(coefficients, dtype=torch.float32).unbind()
    wide = x.double()
    for coefficient in rest:
        total = fma(total, wide, coefficient)
    return total


def exp_by_exp2(x: Tensor) -> Tensor:
    return torch.exp2(x * LOG2_E)


def finite_or_zero(peak: Tensor) -> Tensor:
    return peak.masked_fill(peak == -math.inf, 0.0)


def inverse_or_zero(total: Tensor) -> Tensor:
    return total.reciprocal().masked_fill(total == 0, 0.0)


def flushed_exp2(x: Tensor) -> Tensor:
    """A GPU's exponential unit, which has no subnormal results."""
    y = x.exp2()
    return y.masked_fill(y < SMALLEST_NORMAL, 0.0)


def fast_exp(x: Tensor) -> Tensor:
    return flushed_exp2(x * LOG2_E)


def cubic_exp2(x: Tensor) -> Tensor:
    """FlashAttention 4's stand-in for that unit. Off by up to 1e-4, so for 16-bit results only."""
    bounded = x.clamp(min=-127)
    whole = bounded.floor()
    return horner(FLASH_EXP2, bounded - whole) * flushed_exp2(whole)


def quintic_exp(x: Tensor) -> Tensor:
    """oneDNN's exp, for x ≤ 0."""
    lowest = math.log(SMALLEST_NORMAL)
    bounded = x.clamp(min=lowest)
    whole = (bounded * LOG2_E + 0.5).floor()
    rest = fma(whole, torch.tensor(-math.log(2), dtype=torch.float32), bounded)
    return (horner(ONEDNN_EXP, rest) * whole.exp2()).masked_fill(x < lowest, 0.0)


def mirrored_sigmoid(x: Tensor) -> Tensor:
    """Evaluated on the negative side, where exp cannot overflow."""
    small = quintic_exp(-x.abs())
    low = small / (1 + small)
    return torch.where(x > 0, 1 - low, low)


def piecewise_erf(x: Tensor) -> Tensor:
    """MLAS's erf: an odd polynomial near zero, and one minus an exponential further out."""
    size = x.abs().clamp(max=3.925)
    near = fma(horner(MLAS_ERF_NEAR, size * size), size, size)
    far = 1 - quintic_exp(-fma(horner(MLAS_ERF_FAR, size), size, size))
    return torch.where(size > 0.921875, far, near).copysign(x)


def rational_tanh(x: Tensor) -> Tensor:
    """MLAS's and Eigen's tanh. It must saturate exactly, since GELU multiplies the remainder by x."""
    bounded = x.clamp(-9, 9)
    square = bounded * bounded
    ratio = horner(MLAS_TANH_NUMERATOR, square) * bounded / horner(MLAS_TANH_DENOMINATOR, square)
    return torch.where(x.abs() >= 9, x.sign(), ratio.clamp(-1, 1))
