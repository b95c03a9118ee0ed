"""Random values that are bit-identical on every machine and with every version of torch and numpy.

numpy promises PCG64's raw integers and nothing else, so all that follows is table look-up and
exactly rounded arithmetic.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import torch

try:
    import numpy as np
    import numpy.typing as npt
except ImportError:
    # A reproducer may import an op's reference file without numpy. It then draws nothing.
    pass

_QUANTILES = 1 << 16
_CHUNK = 1 << 16


@cache
def normal_quantiles() -> npt.NDArray[np.float32]:
    inverse = NormalDist().inv_cdf
    lower = np.array([inverse((step + 0.5) / _QUANTILES) for step in range(_QUANTILES // 2)])
    # The coarse grid hides differences between maths libraries; `normal` fills the low bits back in.
    lower = np.round(lower * 2**14) / 2**14
    return np.concatenate([lower, -lower[::-1]]).astype(np.float32)


class Stream:
    def __init__(self, seed: str) -> None:
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(seed.encode()).digest()[:16], "little"))

    def _words(self, count: int) -> npt.NDArray[np.uint32]:
        return self._bits.random_raw((count + 1) // 2).astype("<u8", copy=False).view("<u4")[:count]

    def normal(self, shape: Sequence[int]) -> torch.Tensor:
        """float32 values, standard normal up to 4.3 sigma, with every mantissa bit in use."""
        values = np.empty(math.prod(shape), np.float32)
        for start in range(0, values.size, _CHUNK):
            chunk = values[start : start + _CHUNK]
            words = self._words(chunk.size)
            normal_quantiles().take(words & 0xFFFF, out=chunk, mode="wrap")
            chunk += words.view("<i4").astype(np.float32) * np.float32(2**-45)
        return torch.from_numpy(values).view(tuple(shape))

    def integers(self, bound: int, shape: Sequence[int]) -> torch.Tensor:
        """int64 values from 0 to `bound` - 1."""
        scaled = self._words(math.prod(shape)).astype(np.uint64) * np.uint64(bound)
        return torch.from_numpy((scaled >> np.uint64(32)).astype(np.int64)).view(tuple(shape))

    def chance(self, probability: float, shape: Sequence[int]) -> torch.Tensor:
        """bool values, each True with that probability."""
        return torch.from_numpy(self._words(math.prod(shape)) < probability * 2**32).view(tuple(shape))

    def permutation(self, count: int) -> torch.Tensor:
        return torch.from_numpy(np.argsort(self._bits.random_raw(count), kind="stable"))
