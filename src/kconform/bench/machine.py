"""Work of our own on the device: emptying its cache, and measuring how fast it is."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch

from kconform.bench.clocks import Clock, CpuClock, EventClock
from kconform.checks.device import Device

# Twice the cache is read. These bound that, and the second stands in where the cache's size is not known.
_LEAST_BYTES, _MOST_BYTES = 1 << 23, 1 << 28
_LONGEST_HEAD_START = 0.02
# Work that takes this long hides its launch.
_LONG_SECONDS = 0.004
_WIDTHS = (128, 256, 512, 1024, 2048, 4096, 8192)
_TRIES = 5


class Machine:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._filler = torch.ones(_bytes_to_read(device) // 4, device=device.name)
        self._matrix, self._vector = torch.ones(128, 128), torch.ones(16)
        self._product_rates: dict[torch.dtype, float | None] = {}
        # Our own work is timed between a call's end and its reading, so it has a clock to itself.
        self._own_clock, self._host_clock = ((Clock if device.module else CpuClock)(device) for _ in range(2))

    def choose_clock(self) -> Clock:
        """Events, if there are any and they agree with the host about work that we know."""
        if self.device.module is None:
            return self._host_clock
        events, host = EventClock(self.device), self._host_clock

        def work() -> None:
            self.empty_cache(_LONG_SECONDS)

        with suppress(AttributeError, RuntimeError, TypeError):
            pairs = ((events.seconds_of(work), host.seconds_of(work)) for _ in range(_TRIES))
            if any(by_host / 2 < by_events < by_host * 2 for by_events, by_host in pairs):
                return events
        return host

    def empty_cache(self, seconds: float = 0.0) -> None:
        """Reads other memory, once or for about that long, and does not wait. A write would leave a debt."""
        for _ in range(math.ceil(min(seconds, _LONGEST_HEAD_START) / self._one_read) if seconds else 1):
            self._filler.sum()

    def memory_probe(self) -> float:
        """Empties the cache, and gives the seconds that this took."""
        return self._own_clock.seconds_of(self.empty_cache)

    def compute_probe(self) -> float:
        """The seconds of some arithmetic and some Python on the host, which fit in its smallest caches."""
        self._compute()
        return self._own_clock.seconds_of(self._compute)

    def _compute(self) -> None:
        for _ in range(2):
            self._matrix.mm(self._matrix)
        for _ in range(30):
            self._vector.add(self._vector)

    @cached_property
    def copy_rate(self) -> float:
        """Bytes that are read or written in a second."""
        target, clock = torch.zeros_like(self._filler), self.choose_clock()
        return (
            2
            * target.nbytes
            / min(clock.seconds_of(lambda: target.copy_(self._filler)) for _ in range(_TRIES))
        )

    def product_rate(self, dtype: torch.dtype) -> float | None:
        """FLOPs in a second of torch's product of square matrices. None if the device lacks it."""
        if dtype not in self._product_rates:
            self._product_rates[dtype] = None
            with suppress(RuntimeError):
                self._product_rates[dtype] = self._best_product_rate(dtype)
        return self._product_rates[dtype]

    def _best_product_rate(self, dtype: torch.dtype) -> float:
        clock, best = self.choose_clock(), 0.0
        for width in _WIDTHS:
            # Not zeros, on which a chip draws less power and so runs faster.
            matrix = torch.randn(width, width).to(self.device.name, dtype)
            seconds = min(clock.seconds_of(lambda: matrix @ matrix.T) for _ in range(_TRIES))  # noqa: B023
            best = max(best, 2 * width**3 / seconds)
            if seconds > _LONG_SECONDS:
                break
        return best

    @cached_property
    def _one_read(self) -> float:
        return min(self._own_clock.seconds_of(self.empty_cache) for _ in range(_TRIES))


def _bytes_to_read(device: Device) -> int:
    if device.module is None:
        files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        cache = max((int(file.read_text().strip().removesuffix("K")) << 10 for file in files), default=0)
    elif hasattr(device.module, "get_device_properties"):
        cache = getattr(
            device.module.get_device_properties(device.module.current_device()), "L2_cache_size", 0
        )
    else:
        cache = 0
    return min(max(2 * cache, _LEAST_BYTES), _MOST_BYTES) if cache else _MOST_BYTES
