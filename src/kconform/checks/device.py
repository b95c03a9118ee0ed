"""The few things that the engine asks of a device, through torch's module for its type."""

from __future__ import annotations

import ctypes
import hashlib
import mmap
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import torch

_MAP_NORESERVE = 0x4000
_BUSY_WIDTH = 2048
_BUSY_PRODUCTS = 16
_BUSY_THREADS, _BUSY_BYTES = 2, 1 << 18

# glibc fills each new block with the complement of this value's low byte. All ones is NaN in every dtype.
_M_PERTURB, _FILL_WITH_ONES = -6, 0x100
_mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda option, value: 0)


class Device:
    far: torch.Tensor | None = None
    """The one allocation that far operands take in turn."""

    def __init__(self, name: str = "cpu") -> None:
        self.name = name
        self.type = name.partition(":")[0]
        self.module: Any = None if self.type == "cpu" else getattr(torch, self.type)

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy on the device."""
        return tensor.to(self.name, copy=True)

    def fetch(self, tensor: torch.Tensor, copy: bool = True) -> torch.Tensor:
        """The tensor on the host. Nothing is widened first: some devices have no float64."""
        # Not through the tensor's own attributes, which a kernel can replace.
        base: Any = torch._C.TensorBase
        fetched: torch.Tensor = base.to(base.detach(tensor), "cpu", copy=copy)
        return fetched

    def holds(self, tensor: torch.Tensor) -> bool:
        wanted = torch.device(self.name)
        same_index = self.module is None or wanted.index is None or tensor.device.index == wanted.index
        return tensor.device.type == wanted.type and same_index

    def synchronize(self) -> None:
        if self.module:
            self.module.synchronize()

    def fault(self) -> str | None:
        """What is wrong if the device does not compute. After some errors it fails, or drops, all work."""
        try:
            doubled = self.send(torch.arange(1.0, 9.0)) * 2
            self.synchronize()
            values = self.fetch(doubled).tolist()
        except Exception as error:
            return f"raises {type(error).__name__}: {str(error)[:500]}"
        # Loosely: an inexact product is for the cases to find.
        if all(abs(value / number - 2) < 0.5 for number, value in enumerate(values, 1)):
            return None
        return "fails to double eight numbers"

    def memory(self) -> tuple[int, int] | None:
        """Bytes in use by this process and in all, or None where the device has no memory of its own."""
        if not hasattr(self.module, "mem_get_info") or not hasattr(self.module, "memory_allocated"):
            return None
        return int(self.module.memory_allocated()), int(self.module.mem_get_info()[1])

    def has_room_for(self, size: int) -> bool:
        """Whether a far allocation of that size takes at most half of what is free. A host commits none."""
        if self.module is None or self.far_size >= size:
            return True
        if not hasattr(self.module, "mem_get_info"):
            return False
        return bool(2 * size <= self.module.mem_get_info()[0] + self.far_size)

    @property
    def far_size(self) -> int:
        return 0 if self.far is None else len(self.far)

    def far_memory(self, size: int) -> torch.Tensor:
        if self.far is None or len(self.far) < size:
            self.release_far_memory()
            if self.module:
                self.far = torch.empty(size, dtype=torch.uint8, device=self.name)
            else:
                pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
                with suppress(OSError):
                    pages.madvise(mmap.MADV_NOHUGEPAGE)
                self.far = torch.frombuffer(pages, dtype=torch.uint8)
        return self.far

    def release_far_memory(self) -> None:
        if self.far is not None:
            self.far = None
            getattr(self.module, "empty_cache", lambda: None)()

    @contextmanager
    def poisoning(self, sizes: Iterable[int]) -> Iterator[None]:
        """Fresh memory holds NaN in here, so that an element left unwritten cannot pass by luck."""
        if self.module:
            # The caching allocator hands these blocks out again for results of the same sizes in bytes.
            blocks = [torch.full((size,), -1, dtype=torch.int8, device=self.name) for size in sizes]
            del blocks
            yield
            return
        _mallopt(_M_PERTURB, _FILL_WITH_ONES)
        try:
            yield
        finally:
            _mallopt(_M_PERTURB, 0)

    @contextmanager
    def side_stream(self) -> Iterator[None]:
        """Work in here goes to a stream of its own, while the default stream is kept busy.

        A kernel that launches on the default stream instead is then late for whoever reads its result.
        """
        if not self._has_streams:
            yield
            return
        self.synchronize()
        self._keep_busy()
        with self.module.stream(self.module.Stream()):
            yield
        self.synchronize()

    def _keep_busy(self) -> None:
        busy = torch.zeros(_BUSY_WIDTH, _BUSY_WIDTH, device=self.name)
        for _ in range(_BUSY_PRODUCTS):
            busy = busy @ busy

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Other work competes with what runs in here, so that the timing of a race changes."""
        if self._has_streams:
            with self.module.stream(self.module.Stream()):
                self._keep_busy()
            yield
            self.synchronize()
            return
        done, block = threading.Event(), bytes(_BUSY_BYTES)

        def compete() -> None:
            # Hashing releases the interpreter's lock, and leaves torch's threads and settings alone.
            while not done.is_set():
                hashlib.sha256(block)

        with ThreadPoolExecutor(_BUSY_THREADS) as pool:
            try:
                for _ in range(_BUSY_THREADS):
                    pool.submit(compete)
                yield
            finally:
                done.set()

    @property
    def _has_streams(self) -> bool:
        return hasattr(self.module, "Stream") and hasattr(self.module, "stream")

    @property
    def has_graphs(self) -> bool:
        return hasattr(self.module, "graph") and hasattr(self.module, f"{self.type.upper()}Graph")

    def new_graph(self) -> tuple[Any, AbstractContextManager[Any]]:
        """A CUDAGraph, NPUGraph or MLUGraph, and the context that captures work into it."""
        graph = getattr(self.module, f"{self.type.upper()}Graph")()
        return graph, self.module.graph(graph)
