"""Why a kernel, or this machine, cannot take a case."""

from __future__ import annotations

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.device import Device
from kconform.contract.case import Case
from kconform.contract.op import Arguments, Op
from kconform.contract.operands import Operand
from kconform.verdict.problem import Problem

# For each element of the inputs and the largest intermediate: the float64 reference, a noisy run,
# the noise and the kernel's own copies.
_HOST_BYTES = {False: 40, True: 72}
# How many tensors of an operand's size are alive at once around a call.
_LIVE_COPIES = {False: 4, True: 8}
_NEVER_TOO_LARGE = 1 << 26
# A case that needs over an eighth of the memory may run out through no fault of the kernel's.
_LARGE_SHARE = 8


def refusal(kernel: Kernel, problem: Problem, case: Case) -> str | None:
    if case.dtype not in kernel.dtypes:
        return f"the kernel takes {', '.join(kernel.dtypes)}, not {case.dtype}"
    if untaken := untaken_options(kernel, problem.op, problem.described):
        return f"the kernel does not take {', '.join(untaken)}"
    return None


def untaken_options(kernel: Kernel, op: Op, described: Arguments) -> list[str]:
    return [
        name
        for name, default in op.optional.items()
        if not kernel.takes(name) and described.get(name, default) != default
    ]


def device_bytes(problem: Problem, case: Case) -> int:
    sizes = [
        operand.elements * _item_size(operand, problem) * (case.copies if name in problem.op.rowwise else 1)
        for name, operand in problem.described.items()
        if isinstance(operand, Operand)
    ]
    return sum(sizes) * _LIVE_COPIES[case.backward]


def _item_size(operand: Operand, problem: Problem) -> int:
    dtype: torch.dtype = operand.dtype or problem.axes.dtype
    return dtype.itemsize


def host_bytes(problem: Problem, case: Case) -> int:
    copied = device_bytes(problem, case) if case.copies > 1 else 0
    return problem.footprint * _HOST_BYTES[case.backward] + copied


def too_large(problem: Problem, case: Case, device: Device) -> str | None:
    """Decided from the sizes, before anything is allocated."""
    if (needed := host_bytes(problem, case)) < _NEVER_TOO_LARGE:
        return None
    if needed > (available := _host_memory()):
        return (
            f"too large for the host: it needs about {_gib(needed)} of memory, and {_gib(available)} is free"
        )
    if (memory := device.memory()) and (needed := device_bytes(problem, case) // 2) > memory[1]:
        return f"too large for the device: it needs about {_gib(needed)} of memory, of {_gib(memory[1])}"
    return None


def filled_the_device(problem: Problem, case: Case, device: Device, error: BaseException | None) -> bool:
    """Running out of memory on a small case is the kernel's fault."""
    if not isinstance(error, torch.cuda.OutOfMemoryError) or not (memory := device.memory()):
        return False
    return max(device_bytes(problem, case), 4 * problem.footprint) * _LARGE_SHARE > memory[1]


@contextmanager
def within_host_memory(problem: Problem, case: Case, device: Device) -> Iterator[None]:
    """Makes a large case on the CPU `Unsupported` once it asks for more than is free.

    No estimate knows a kernel's temporaries, and Linux grants them all, then kills some process.
    Accelerators' drivers reserve far more addresses than they use, so they get no such limit.
    """
    needed = host_bytes(problem, case)
    if device.module or needed < _NEVER_TOO_LARGE or needed * _LARGE_SHARE < (available := _host_memory()):
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + available * 9 // 10
    if limits[0] == resource.RLIM_INFINITY or most < limits[0]:
        resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        if not isinstance(cause, MemoryError) and "can't allocate memory" not in str(cause):
            raise
        raise Unsupported(f"too large for the host: it ran out of the free {_gib(available)}") from error
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def _gib(size: int) -> str:
    return f"{size / (1 << 30):,.1f} GiB"


def _host_memory() -> int:
    available: int = psutil.virtual_memory().available
    # In a container, the limit that counts is its control group's.
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limit = int(Path("/sys/fs/cgroup", name).read_text())
        except (OSError, ValueError):
            continue
        available = min(available, limit - 2 * psutil.Process().memory_info().rss)
    return available
