"""Work that keeps a stream busy for about the same time on any device."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import torch

# Long enough for the host to launch a kernel and ask for its result.
_SECONDS = 0.01
# Each product must take far longer than its launch.
_MOST_PRODUCTS = 8
_WIDTHS = (512, 1024, 2048, 4096)
_TIMINGS = 3


class BusyWork:
    def __init__(self, device: str, synchronize: Callable[[], None]) -> None:
        self._device, self._synchronize = device, synchronize
        for self._width in _WIDTHS:
            self._count = math.ceil(_SECONDS / min(self._seconds_for_one() for _ in range(_TIMINGS)))
            if self._count <= _MOST_PRODUCTS:
                break

    def launch(self) -> None:
        self._multiply(self._count)

    def _seconds_for_one(self) -> float:
        started = time.perf_counter()
        self._multiply(1)
        self._synchronize()
        return time.perf_counter() - started

    def _multiply(self, count: int) -> None:
        matrix = torch.zeros(self._width, self._width, dtype=torch.float32, device=self._device)
        for _ in range(count):
            torch.mm(matrix, matrix)
