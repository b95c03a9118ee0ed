"""The few things that the engine asks of a device, through torch's module for its type."""

from __future__ import annotations

import ctypes
import hashlib
import mmap
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import torch

from kconform.checks.busy_work import BusyWork

_MAP_NORESERVE = 0x4000
_BUSY_THREADS, _BUSY_BYTES = 2, 1 << 18
# A kernel's temporaries may take the first blocks of a result's size.
_POISONED_BLOCKS, _MOST_REPEATED_BYTES = 3, 1 << 24
_MOST_CACHED_BYTES = 1 << 28
_OUT_OF_MEMORY = re.compile(r"out[ _]of[ _](device[ _])?memory|alloc(ation)?[ _]fail|failed to m?alloc", re.I)

# glibc fills each new block with the complement of this value's low byte. All ones is NaN in every dtype.
_M_PERTURB, _FILL_WITH_ONES = -6, 0x100
_mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda option, value: 0)


def is_out_of_memory(error: BaseException) -> bool:
    """Drivers and libraries raise a plain RuntimeError, and so do some devices' allocators."""
    is_said = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error))
    return isinstance(error, torch.cuda.OutOfMemoryError) or bool(is_said)


def _movable(tensor: torch.Tensor) -> torch.Tensor:
    """float8 as bytes, since a device that lacks it cannot even copy it."""
    is_float8 = tensor.dtype.is_floating_point and tensor.dtype.itemsize == 1
    return torch._C.TensorBase.view(tensor, torch.uint8) if is_float8 else tensor


def _as(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


class Device:
    far: torch.Tensor | None = None
    """The one allocation that far operands take in turn."""
    capture_failed = False
    """torch cannot recover from that: the capture's stream, memory pool and generator stay in use."""

    def __init__(self, name: str = "cpu") -> None:
        self.name = name
        self.type = name.partition(":")[0]
        self.module: Any = None if self.type == "cpu" else getattr(torch, self.type)

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy on the device."""
        return _as(_movable(tensor).to(self.name, copy=True), tensor.dtype)

    def write(self, target: torch.Tensor, values: torch.Tensor) -> None:
        """From the host into dense memory on the device. That takes no kernel."""
        _movable(target).copy_(_movable(values))

    def fetch(self, tensor: torch.Tensor, copy: bool = True) -> torch.Tensor:
        """The tensor on the host. Nothing is widened first: some devices have no float64."""
        # Not through the tensor's own attributes, which a kernel can replace.
        base: Any = torch._C.TensorBase
        plain = base.detach(tensor)
        return _as(base.to(_movable(plain), "cpu", copy=copy), plain.dtype)

    def holds(self, tensor: torch.Tensor) -> bool:
        wanted = torch.device(self.name)
        same_index = self.module is None or wanted.index is None or tensor.device.index == wanted.index
        return tensor.device.type == wanted.type and same_index

    def synchronize(self) -> None:
        if self.module:
            self.module.synchronize()

    def check_launches(self) -> None:
        """Raises if a launch was refused. Only the next launch reports that; a wait does not."""
        if self.module:
            torch.ones(1, dtype=torch.float32, device=self.name)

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

    def obtainable(self) -> int | None:
        """The bytes that this process has or can get: all that other processes leave."""
        if not hasattr(self.module, "mem_get_info") or not hasattr(self.module, "memory_reserved"):
            return None
        return int(self.module.mem_get_info()[0] + self.module.memory_reserved())

    def trim_cache(self) -> None:
        """Libraries and other workers allocate outside torch, and cannot have what torch has cached."""
        if not hasattr(self.module, "memory_reserved"):
            return
        if self.module.memory_reserved() - self.module.memory_allocated() > _MOST_CACHED_BYTES:
            self.module.empty_cache()

    def has_room_for(self, size: int) -> bool:
        """Whether a far allocation of that size takes at most half of what is free. A host commits none."""
        if self.module is None or self.far_size >= size:
            return True
        if (obtainable := self.obtainable()) is None:
            return False
        return bool(2 * size <= obtainable - self.module.memory_allocated() + self.far_size)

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
            listed = [size for size in sizes if size]
            self._poison_blocks(listed)
            for size in dict.fromkeys(size for size in listed if size <= _MOST_REPEATED_BYTES):
                self._poison_blocks([size] * _POISONED_BLOCKS)
            yield
            return
        _mallopt(_M_PERTURB, _FILL_WITH_ONES)
        try:
            yield
        finally:
            _mallopt(_M_PERTURB, 0)

    def _poison_blocks(self, sizes: list[int]) -> None:
        blocks = [torch.full((size,), -1, dtype=torch.int8, device=self.name) for size in sizes]
        del blocks

    @contextmanager
    def side_stream(self, is_default_busy: bool = True) -> Iterator[None]:
        """Work in here goes to another stream. Beside a busy default stream, a launch on that one is late."""
        if not self.has_streams:
            yield
            return
        self.synchronize()
        if is_default_busy:
            self.keep_busy()
        with self.module.stream(self._side_stream):
            yield
        self.synchronize()

    @cached_property
    def _side_stream(self) -> Any:
        """Always the same: each stream has its own cache of memory, and its own workspaces."""
        return self.module.Stream()

    def keep_busy(self) -> None:
        """Gives the current stream some milliseconds of work, and does not wait for it."""
        self._busy_work.launch()

    @cached_property
    def _busy_work(self) -> BusyWork:
        return BusyWork(self.name, self.synchronize)

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Other work competes with what runs in here, so that the timing of a race changes."""
        if self.has_streams:
            with self.module.stream(self._side_stream):
                self.keep_busy()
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
    def has_streams(self) -> bool:
        return hasattr(self.module, "Stream") and hasattr(self.module, "stream")

    @property
    def has_graphs(self) -> bool:
        return hasattr(self.module, "graph") and hasattr(self.module, f"{self.type.upper()}Graph")

    def new_graph(self) -> tuple[Any, AbstractContextManager[Any]]:
        """A CUDAGraph, NPUGraph or MLUGraph, and the context that captures work into it."""
        graph = getattr(self.module, f"{self.type.upper()}Graph")()
        return graph, self._capturing(graph)

    @contextmanager
    def _capturing(self, graph: Any) -> Iterator[None]:
        self.capture_failed = True
        with ExitStack() as capture:
            capture.enter_context(self.module.graph(graph))
            try:
                yield
            except Exception:
                # Ending the capture raises too, but says only that there was an earlier error.
                with suppress(RuntimeError):
                    capture.close()
                raise
        self.capture_failed = False
