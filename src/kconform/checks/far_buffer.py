"""An operand whose rows lie so far apart that a 32-bit offset wraps round."""

from __future__ import annotations

import math

import torch

from kconform.checks.buffers import Buffer, bits, poison
from kconform.checks.device import Device
from kconform.contract.layouts import GUARD, Geometry, geometry, rows_axis

_WRAP = 1 << 32
# A signed offset that has wrapped round lands up to this many elements before the operand.
_BEFORE = _WRAP // 2 + GUARD
# A row may have a gap to the next one, and still nothing lies beyond this.
_AFTER = 1 << 26


def far_bytes(device: Device, itemsize: int) -> tuple[int, int] | None:
    """Where the last row starts, and the memory for that. None if the device lacks the room."""
    for reach in (_WRAP, _WRAP // 2):
        if device.has_room_for(size := (_BEFORE + reach + _AFTER) * itemsize):
            return reach, size
    return None


class FarBuffer(Buffer):
    """Only the rows, their guard bands, and the places where wrapped offsets would land are ever touched."""

    def __init__(self, values: torch.Tensor, device: Device) -> None:
        self._device, self._handed_out = device, None
        reach, size = far_bytes(device, values.itemsize) or (0, 0)
        memory = device.far_memory(size)[:size]
        self._sent = memory.view(values.dtype)
        dense, axis = geometry(values.shape, "contiguous"), rows_axis(values.shape)
        rows, width = values.shape[axis], math.prod(values.shape[axis + 1 :])
        # Aligned, and past the reach by enough that a wrapped offset misses the first row.
        step = -(-(reach + width + 2 * GUARD) // (rows - 1) // GUARD) * GUARD
        strides = (*[step] * (axis + 1), *dense.strides[axis + 1 :])
        self._geometry = Geometry(dense.shape, strides, _BEFORE, len(self._sent))

        starts = torch.arange(rows) * step
        # Offsets in elements or in bytes, unsigned or signed.
        wraps = (_WRAP, _WRAP // values.itemsize)
        wrapped = [(starts + shift) % wrap - shift for wrap in wraps for shift in (0, wrap // 2)]
        around = torch.cat([starts, *wrapped]).unique()[:, None] + torch.arange(-GUARD, width + GUARD)
        self._places = around.unique() + _BEFORE
        inside = (starts[:, None] + torch.arange(width)).flatten() + _BEFORE
        self._inside = torch.searchsorted(self._places, inside)
        # Plain copies, one for each run of places: the device's own indexing may be what wraps round.
        firsts = self._places[self._places.diff(prepend=self._places[:1]) != 1] * values.itemsize
        lengths = (self._places - torch.arange(len(self._places))).unique(return_counts=True)[1]
        self._run_bytes: list[int] = (lengths * values.itemsize).tolist()
        self._runs = [
            memory[first : first + length]
            for first, length in zip(firsts.tolist(), self._run_bytes, strict=True)
        ]
        self.refill(values)

    def refill(self, values: torch.Tensor | None = None) -> None:
        if values is not None:
            self._host = torch.empty(len(self._places), dtype=values.dtype)
            bits(self._host).fill_(poison(values.dtype))[self._inside] = bits(values).flatten()
        for run, part in zip(self._runs, self._host.view(torch.uint8).split(self._run_bytes), strict=True):
            self._device.write(run, part)

    def _now(self) -> torch.Tensor:
        fetched = torch.cat([self._device.fetch(run, copy=False) for run in self._runs])
        return bits(fetched.view(self._host.dtype))

    def contents(self) -> torch.Tensor:
        return self._now()[self._inside].view(self._host.dtype).view(self._geometry.shape)

    def damage(self) -> tuple[str | None, str | None]:
        changed = self._now() != bits(self._host)
        inside = outside = None
        if count := int(changed[self._inside].sum()):
            first = changed[self._inside].view(self._geometry.shape).nonzero()[0].tolist()
            inside = f"{count} of its elements changed; the first is at {first}"
        changed[self._inside] = False
        if count := int(changed.sum()):
            offset = int(self._places[changed][0]) - _BEFORE
            outside = f"{count} elements outside it changed; the first is at offset {offset:,}"
        return inside, outside
