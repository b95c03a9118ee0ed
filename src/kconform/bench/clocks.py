"""Timing one call, less its conversions."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from kconform.checks.device import Device
from kconform.worker.process import usable_cores


class Reading(NamedTuple):
    """In seconds."""

    device: float
    host: float
    """Until the call returned."""
    excluded: float
    """What its conversions took on the host."""


class Clock:
    """For a device without events: the host's clock, with a wait for the device at each end."""

    name = "host"
    # Bound before the backend is imported, so that replacing the functions of `time` changes nothing.
    now = staticmethod(time.perf_counter)

    def __init__(self, device: Device) -> None:
        self._device = device
        self._is_running = False

    def start(self) -> None:
        self._on_device = self._on_host = self._excluded = 0.0
        self._is_running = True
        self._begin()

    def stop(self, at_once: Callable[[], None] = lambda: None) -> None:
        """`at_once` runs before anything that could let the kernel's other threads or streams catch up."""
        self._on_host += (returned := self.now()) - self._began
        self._is_running = False
        self._end(returned, at_once)

    @contextmanager
    def paused(self, before_resuming: Callable[[], None]) -> Iterator[None]:
        if not self._is_running:
            yield
            return
        self.stop()
        stopped = self.now()
        try:
            yield
        finally:
            self._excluded += self.now() - stopped
            before_resuming()
            self._is_running = True
            self._begin()

    def read(self) -> Reading:
        """Once the device is idle."""
        return Reading(self._on_device, self._on_host, self._excluded)

    def seconds_of(self, work: Callable[[], object]) -> float:
        self.start()
        work()
        self.stop()
        self._device.synchronize()
        return self.read().device

    def _begin(self) -> None:
        self._device.synchronize()
        self._began = self.now()

    def _end(self, returned: float, at_once: Callable[[], None]) -> None:
        self._device.synchronize()
        self._on_device += self.now() - self._began
        at_once()


class CpuClock(Clock):
    """Leaves out the time in which the caller was ready to run, and other processes had the cores."""

    name = "cpu"
    _cpu_time = staticmethod(time.process_time)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._cores = usable_cores()
        self._statistics: int | None = None
        with suppress(OSError):
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def _waited(self) -> float:
        return 0 if self._statistics is None else int(os.pread(self._statistics, 80, 0).split()[1]) / 1e9

    def _begin(self) -> None:
        self._before = self.now(), self._waited(), self._cpu_time()
        self._began = self.now()

    def _end(self, returned: float, at_once: Callable[[], None]) -> None:
        at_once()
        earliest, waited, used = self._before
        # It may have waited for the kernel's own threads, whose work no machine does in less time than this.
        least = (self._cpu_time() - used) / self._cores
        waited = self._waited() - waited
        self._on_device += min(returned - self._began, max(self.now() - earliest - waited, least))


class EventClock(Clock):
    """Events in the caller's stream. Nothing waits for the device during a call."""

    name = "events"

    def start(self) -> None:
        self._spans: list[tuple[Any, Any]] = []
        super().start()

    def read(self) -> Reading:
        milliseconds = sum(first.elapsed_time(last) for first, last in self._spans)
        return Reading(milliseconds / 1e3, self._on_host, self._excluded)

    def _begin(self) -> None:
        first, last = (self._device.module.Event(enable_timing=True) for _ in range(2))
        self._spans.append((first, last))
        first.record()
        self._began = self.now()

    def _end(self, returned: float, at_once: Callable[[], None]) -> None:
        self._spans[-1][1].record()
        at_once()
