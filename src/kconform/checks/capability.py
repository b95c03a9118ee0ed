"""Why a kernel, or this machine, cannot take a case."""

from __future__ import annotations

import resource
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from torch.utils._pytree import tree_leaves

from kconform.backend import Kernel, Unsupported
from kconform.checks.copies import Copies
from kconform.checks.device import Device, is_out_of_memory
from kconform.checks.far_buffer import far_bytes
from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs
from kconform.contract.layouts import UPSTREAM
from kconform.contract.op import Arguments, Op
from kconform.contract.operands import Operand

# For each element of the inputs and the largest intermediate: the float64 reference, a noisy run,
# the noise and the kernel's own copies.
_HOST_BYTES = {False: 40, True: 72}
# How many tensors of an operand's size are alive at once around a call.
_LIVE_COPIES = {False: 4, True: 8}
_NEVER_TOO_LARGE = 1 << 26
# A case that needs over an eighth of the memory may run out through no fault of the kernel's.
_LARGE_SHARE = 8
# What a library's workspace may take, however small the case.
_WORKSPACE = 1 << 26
# Too little for a copy of all that a far operand spans.
_BESIDE_FAR = 1 << 32


def refusal(kernel: Kernel, op: Op, case: Case, described: Arguments) -> str | None:
    if case.dtype not in kernel.dtypes:
        return f"the kernel takes {', '.join(kernel.dtypes)}, not {case.dtype}"
    if untaken := untaken_options(kernel, op, described):
        return f"the kernel does not take {', '.join(untaken)}"
    return None


def refused_dtype(refused: Mapping[str, str], op: Op, case: Case) -> str | None:
    """The reason, if the device lacks the case's dtype, or that of an operand, an option or a result."""
    if not refused or case.dtype in refused:
        return refused.get(case.dtype)
    settings = case.settings()
    for each in tree_leaves([op.describe(settings), op.output_dtypes(settings)]):
        dtype = each.dtype if isinstance(each, Operand) else each
        if isinstance(dtype, torch.dtype) and (reason := refused.get(str(dtype).removeprefix("torch."))):
            return reason
    return None


def untaken_options(kernel: Kernel, op: Op, described: Arguments) -> list[str]:
    return [name for name in options_set(op, described) if not kernel.takes(name, op.opt_in)]


def options_set(op: Op, described: Arguments) -> list[str]:
    """The optional arguments that are not at their defaults."""
    return [name for name, default in op.optional.items() if described.get(name, default) != default]


def host_bytes(footprint: int, backward: bool) -> int:
    """The memory that judging a case needs on the host, at most."""
    return footprint * _HOST_BYTES[backward]


# What a forward case of level `standard` may need. That leaves room on a host with 16 GB.
STANDARD_ELEMENTS = 1 << 28
STANDARD_BYTES = host_bytes(STANDARD_ELEMENTS, backward=False)


class MemoryNeeds:
    """Estimated from a case's sizes, before anything is allocated."""

    def __init__(
        self, inputs: CaseInputs, copies: Copies, backward: bool, device: Device, far: str | None = None
    ) -> None:
        """`far` names the operand that has that layout."""
        self._far_itemsize = inputs.dtype_of_operand(inputs.described.get(far)).itemsize if far else 0
        # An output, and so its upstream gradient, may be float32.
        self._far_itemsize = max(self._far_itemsize, 4 * (far == UPSTREAM and bool(inputs.declared_dtypes)))
        self._device = device
        self._elements = inputs.footprint
        self._live_copies = _LIVE_COPIES[backward]
        self._on_device = self._live_copies * sum(
            operand.elements * inputs.dtype_of_operand(operand).itemsize * copies.of(name)
            for name, operand in inputs.described.items()
            if isinstance(operand, Operand)
        )
        self._on_host = host_bytes(self._elements, backward) + self._on_device * (copies.count > 1)
        self._limit = 0

    def refusal(self) -> str | None:
        if self._far_itemsize and far_bytes(self._device, self._far_itemsize) is None:
            return "too large for the device: a far operand needs over half of its free memory"
        if self._on_host < _NEVER_TOO_LARGE:
            return None
        if self._on_host > (available := host_memory()):
            needed = _gib(self._on_host)
            return f"too large for the host: it needs about {needed} of memory, and {_gib(available)} is free"
        if (memory := self._device.memory()) and self._on_device // 2 > memory[1]:
            needed = _gib(self._on_device // 2)
            return f"too large for the device: it needs about {needed} of memory, of {_gib(memory[1])}"
        return None

    def count_results(self, size: int) -> None:
        """For copies, whose results may dwarf the operands, as an embedding's do. Raises Unsupported."""
        # Half of the live tensors are results, or their gradients.
        more = max(0, self._live_copies * size - self._on_device) // 2
        self._on_device += more
        self._on_host += more
        if reason := self.refusal():
            raise Unsupported(reason)

    def make_room(self) -> None:
        """Gives back what earlier cases left, and takes what a far operand needs. Raises Unsupported."""
        far = far_bytes(self._device, self._far_itemsize) if self._far_itemsize else None
        if far is None:
            self._device.release_far_memory()
            self._device.trim_cache()
            return
        try:
            self._device.far_memory(far[1])
        except (OSError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not is_out_of_memory(error):
                raise
            reason = f"the machine does not grant the {_gib(far[1])} of addresses that a far operand needs"
            raise Unsupported(reason) from error

    def excuse(self, error: BaseException) -> str | None:
        """Running out of memory on a small case is the kernel's fault."""
        on_host = isinstance(error, MemoryError) or "can't allocate memory" in str(error)
        if not on_host and not is_out_of_memory(error):
            return None
        if self._far_itemsize:
            return "it ran out of memory, as a copy of all that a far operand spans would"
        if self._limit:
            return f"too large for the host: it ran out of the free {_gib(self._limit)}"
        room = None if on_host else self._device.obtainable()
        if room is not None and max(self._on_device, 4 * self._elements, _WORKSPACE) * _LARGE_SHARE > room:
            return (
                f"too large for the device, of which this process can have {_gib(room)}: {str(error)[:2000]}"
            )
        return None

    def _host_limit(self) -> int | None:
        is_small = self._on_host < _NEVER_TOO_LARGE
        if is_small and not self._far_itemsize:
            return None
        available = host_memory()
        if not is_small and self._on_host * _LARGE_SHARE >= available:
            return available
        return min(available, _BESIDE_FAR) if self._far_itemsize else None

    @contextmanager
    def limited(self) -> Iterator[None]:
        """Makes a large case on the CPU raise once it asks for more than is free.

        No estimate knows a kernel's temporaries, and Linux grants them all, then kills some process.
        Accelerators' drivers reserve far more addresses than they use, so they get no such limit.
        """
        if self._device.module or (available := self._host_limit()) is None:
            yield
            return
        self._limit, limits = available, resource.getrlimit(resource.RLIMIT_AS)
        most = psutil.Process().memory_info().vms + available * 9 // 10
        if limits[0] == resource.RLIM_INFINITY or most < limits[0]:
            resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def _gib(size: int) -> str:
    return f"{size / (1 << 30):,.1f} GiB"


def host_memory() -> int:
    available: int = psutil.virtual_memory().available
    # In a container, the limit that counts is its control group's.
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limit = int(Path("/sys/fs/cgroup", name).read_text())
        except (OSError, ValueError):
            continue
        available = min(available, limit - 2 * psutil.Process().memory_info().rss)
    return available
