"""Probes of the device's memory. Each goes through the code that the checks themselves use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch

from kconform.backend import Unsupported
from kconform.checks.buffers import Buffer
from kconform.checks.device import Device, is_out_of_memory
from kconform.checks.far_buffer import FarBuffer, far_bytes
from kconform.contract.layouts import FAR, GUARD, NAMED_LAYOUTS, geometry
from kconform.doctor.probe import Probe, ProbeFailed, described, expect, expect_values
from kconform.text import count

_COPY_LENGTHS = (0, 1, 7, (1 << 18) + 3)
_VIEW_SHAPE = (2, 1, 3, 5, 8)
# A caching allocator has pools for small, middling and large blocks.
_POISON_BYTES = (1 << 12, 3 << 20, 24 << 20)
_LEAK_BYTES, _TOO_MANY_BYTES = 1 << 22, 1 << 46


def _in_every_dtype(check: Callable[[Device, torch.dtype], None]) -> Callable[[Device, Sequence[str]], str]:
    def experiment(device: Device, dtypes: Sequence[str]) -> str:
        faults: dict[str, list[str]] = {}
        for name in dtypes:
            # After a crash, the output is all that is left.
            print(f"trying {name}", flush=True)
            try:
                check(device, getattr(torch, name))
            except Exception as error:
                faults.setdefault(described(error), []).append(name)
        expect(not faults, "\n".join(f"{', '.join(names)}: {fault}" for fault, names in faults.items()))
        return count(len(dtypes), "dtype")

    return experiment


def _numbers(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Ordinary values, which any dtype holds. The first is not zero."""
    numbers = torch.arange(1, 1 + math.prod(shape)).reshape(*shape)
    return (numbers % (3 if dtype == torch.bool else 101)).to(dtype)


def _copies(device: Device, dtype: torch.dtype) -> None:
    generator = torch.Generator().manual_seed(0)
    for length in _COPY_LENGTHS:
        # Any bits at all: guard bands are NaNs with a payload, and cases hold subnormals.
        shape, top = (2, 1 + length * dtype.itemsize), 2 if dtype == torch.bool else 256
        drawn = torch.randint(top, shape, dtype=torch.uint8, generator=generator)
        first, second = (torch.empty(length, dtype=dtype) for _ in drawn)
        for tensor, row in zip((first, second), drawn, strict=True):
            tensor.view(torch.uint8).copy_(row[1:])
        sent = device.send(first)
        expect(device.holds(sent), f"a copy to {device.name} is on {sent.device}")
        expect(sent.dtype == dtype, f"a copy to the device is {sent.dtype}")
        expect_values(device, sent, first, "a copy to the device and back has other bits")
        device.write(sent, second)
        expect_values(device, sent, second, "a copy into memory that is in use has other bits")


def _views(device: Device, dtype: torch.dtype) -> None:
    for layout in (each for each in NAMED_LAYOUTS if each != FAR):
        buffer, wanted = Buffer(_numbers(_VIEW_SHAPE, dtype), layout, device), geometry(_VIEW_SHAPE, layout)
        view, values = buffer.tensor(), buffer.contents()
        is_placed = (view.stride(), view.storage_offset()) == (wanted.strides, wanted.offset)
        expect(is_placed, f"a {layout} view has other strides, or another offset, than were asked for")
        expect_values(device, view, values, f"a {layout} view comes to the host with other values")
        expect_values(device, view.contiguous(), values, f"contiguous() misreads a {layout} view")


def _write_zero(device: Device, view: torch.Tensor, place: int) -> None:
    device.write(view.as_strided((1,), (1,), place), torch.zeros(1, dtype=view.dtype))


def _expect_seen(device: Device, buffer: Buffer, places: dict[str, int]) -> None:
    """`places` are distances from the operand's first element."""
    view = buffer.tensor()
    expect(not any(buffer.damage()), "an operand that nothing has touched seems changed")
    for where, distance in places.items():
        _write_zero(device, view, int(view.storage_offset()) + distance)
        inside, outside = buffer.damage()
        seen, besides = (outside, inside) if distance else (inside, outside)
        expect(seen, f"a write {where} was not seen")
        expect(not besides, f"a write {where} changed other places too")
        buffer.refill()
        expect(not any(buffer.damage()), f"a write {where} was not undone by copying the operand again")


def _guards(device: Device, dtype: torch.dtype) -> None:
    shape = (4, 8)
    span = geometry(shape, "padded").length - 2 * GUARD
    places = {"in the operand": 0, "before its start": -1, "between rows": shape[1], "past its end": span}
    _expect_seen(device, buffer := Buffer(_numbers(shape, dtype), "padded", device), places)
    with buffer.withheld():
        pass
    expect(not any(buffer.damage()), "a copy within the device changes the operand or its guard bands")


def _far_rows(device: Device, dtypes: Sequence[str]) -> str:
    values = _numbers((3, 8), torch.float16)
    if (room := far_bytes(device, values.itemsize)) is None:
        raise Unsupported("a far operand needs over half of the free memory")
    try:
        device.far_memory(room[1])
    except OSError as error:
        raise Unsupported(f"the machine does not grant the addresses: {error.strerror}") from error
    try:
        buffer = FarBuffer(values, device)
        view = buffer.tensor()
        for number, row in enumerate(values):
            expect_values(device, view[number], row, f"row {number} is not where it was put")
        _expect_seen(device, buffer, {"past the last row": 2 * view.stride(0) + values.shape[1]})
    finally:
        device.release_far_memory()
    return f"rows beyond 2^{room[0].bit_length() - 1} elements"


def _poisoning(device: Device, dtypes: Sequence[str]) -> str:
    for size in _POISON_BYTES:
        # So that the block is not poisoned by luck.
        torch.zeros(size, dtype=torch.int8, device=device.name)
        with device.poisoning([size]):
            fresh = torch.empty(size, dtype=torch.int8, device=device.name)
        clean = int((device.fetch(fresh) != -1).sum())
        expect(not clean, f"{clean:,} of {size:,} fresh bytes are not poisoned")
    return "fresh memory holds NaN"


def _accounting(device: Device, dtypes: Sequence[str]) -> str:
    if (before := device.memory()) is None:
        raise Unsupported(f"torch tells nothing of the memory of {device.type}")
    block = torch.empty(_LEAK_BYTES, dtype=torch.uint8, device=device.name)
    grown = (device.memory() or before)[0] - before[0]
    expect(grown >= len(block), f"after an allocation of {len(block):,} bytes, {grown:,} more are in use")
    try:
        torch.empty(_TOO_MANY_BYTES, dtype=torch.uint8, device=device.name)
    except Exception as error:
        expect(is_out_of_memory(error), f"running out of memory is not recognised in {described(error)}")
        return f"{before[1] / (1 << 30):,.1f} GiB; running out is recognised"
    raise ProbeFailed("an allocation far larger than the device was granted")


PROBES = (
    Probe(
        "copies", _in_every_dtype(_copies), "No result that has an operand of such a dtype can be trusted."
    ),
    Probe("views", _in_every_dtype(_views), "Cases with a layout may fail through no fault of the kernel."),
    Probe("guards", _in_every_dtype(_guards), "The checks `intact` and `bounds` cannot be trusted."),
    Probe("far rows", _far_rows, "Cases with the layout `far` cannot be trusted."),
    Probe("poisoning", _poisoning, "A kernel that leaves part of its result unwritten may pass."),
    Probe("memory", _accounting, "A leak goes unnoticed, or a case that is too large fails as a wrong one."),
)
