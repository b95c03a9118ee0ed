"""The ways in which devices compute in float32. All are right, and each rounds differently."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

LOG2_E = math.log2(math.e)
# The partial products that a sequential matrix product may hold at once.
_PARTIALS = 1 << 19


def stored(x: Tensor, dtype: torch.dtype) -> Tensor:
    """float32 values after a trip through memory of that dtype."""
    return x.to(dtype).float()


def one_by_one(x: Tensor, axis: int) -> Tensor:
    """A running float32 sum. torch's own sums are pairwise, and its cumsum runs in float64."""
    if not x.numel():
        return x.sum(axis, keepdim=True)
    return torch.from_numpy(np.cumsum(x.detach().numpy(), axis).take([-1], axis))


def in_blocks(x: Tensor, size: int) -> Tensor:
    """The last axis as [blocks, size], padded with zeros."""
    padded = F.pad(x, (0, -x.shape[-1] % size))
    return padded.reshape(*x.shape[:-1], padded.shape[-1] // size, size)


class Arithmetic:
    """torch's own functions. Sums keep their axis."""

    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return x.sum(axis, keepdim=True)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the biased variance of the last axis."""
        mean = self.sum(x) / x.shape[-1]
        return mean, self.sum((x - mean).square()) / x.shape[-1]

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def log(self, x: Tensor) -> Tensor:
        return x.log()

    def erf(self, x: Tensor) -> Tensor:
        return x.erf()

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def sigmoid(self, x: Tensor) -> Tensor:
        return self.reciprocal(1 + self.exp(-x))

    def rsqrt(self, x: Tensor) -> Tensor:
        return x.rsqrt()

    def reciprocal(self, x: Tensor) -> Tensor:
        return 1 / x


class Sequential(Arithmetic):
    """One thread for each sum, first term to last."""

    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return one_by_one(x, axis)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        terms = left.shape[-1]
        # Terms go one at a time where memory allows, else in small groups, as on a matrix unit.
        group = 1 + left.numel() * right.shape[-1] // _PARTIALS
        if group >= terms:
            return left @ right
        partials = in_blocks(left, group).transpose(-2, -3) @ in_blocks(right.mT, group).movedim(-3, -1)
        return one_by_one(partials, -3).squeeze(-3)

    def sigmoid(self, x: Tensor) -> Tensor:
        return 0.5 + 0.5 * (x / 2).tanh()

    def rsqrt(self, x: Tensor) -> Tensor:
        return 1 / x.sqrt()


class Approximate(Arithmetic):
    """A warp of 32 lanes that runs last term to first, split-K products, and fast library functions."""

    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        lanes = one_by_one(in_blocks(x.transpose(axis, -1).flip(-1), 32), -2).squeeze(-2)
        return lanes.sum(-1, keepdim=True).transpose(axis, -1)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        parts = [a @ b for a, b in zip(left.chunk(4, -1), right.chunk(4, -2), strict=True)]
        return sum(reversed(parts[:-1]), parts[-1])

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Welford's updates in each lane, then the lanes merged."""
        width = x.shape[-1]
        lanes = min(width, max(32, width // 64))
        count, mean, squares = torch.zeros(lanes), *torch.zeros(2, *x.shape[:-1], lanes)
        for block in x.split(lanes, -1):
            live = slice(block.shape[-1])
            count[live] += 1
            step = block - mean[..., live]
            mean[..., live] += step / count[live]
            squares[..., live] += step * (block - mean[..., live])
        whole = self.sum(mean * count) / width
        return whole, self.sum(squares + count * (mean - whole).square()) / width

    def exp(self, x: Tensor) -> Tensor:
        y = _coarse((x * LOG2_E).exp2())
        return y.masked_fill(y < torch.finfo(torch.float32).tiny, 0)

    def log(self, x: Tensor) -> Tensor:
        return _coarse(x.log2()) * math.log(2)

    def erf(self, x: Tensor) -> Tensor:
        """Abramowitz and Stegun's formula 7.1.26."""
        t = 1 / (1 + 0.3275911 * x.abs())
        series = torch.zeros_like(t)
        for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
            series = (series + coefficient) * t
        return (1 - series * self.exp(-x * x)).copysign(x)

    def tanh(self, x: Tensor) -> Tensor:
        return 2 * self.sigmoid(2 * x) - 1

    def rsqrt(self, x: Tensor) -> Tensor:
        return _coarse(x.rsqrt())

    def reciprocal(self, x: Tensor) -> Tensor:
        return _coarse(1 / x)


def _coarse(x: Tensor) -> Tensor:
    """Without the last bit: off by up to one and a half units in the last place, mostly low."""
    return (x.view(torch.int32) & ~1).view(torch.float32)


EXACT, SEQUENTIAL, APPROXIMATE = Arithmetic(), Sequential(), Approximate()
STYLES = {
    "float32 throughout": EXACT,
    "sequential sums": SEQUENTIAL,
    "reversed and split sums, approximate functions": APPROXIMATE,
}
