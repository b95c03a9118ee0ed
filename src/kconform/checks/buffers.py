"""Putting an operand on the device in its layout, between guard bands, and seeing what became of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kconform.checks.device import Device
from kconform.contract.layouts import geometry
from kconform.raw import same_bits

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# NaNs with a payload of their own, so that even a NaN written over one shows. An index that is
# read from a gap is wrong but in range.
_POISON = {
    torch.float16: 0x7E5A,
    torch.bfloat16: 0x7FDA,
    torch.float32: 0x7FDA5A5A,
    torch.float64: 0x7FFA5A5A5A5A5A5A,
    torch.float8_e4m3fn: 0x7F,
    torch.int8: 113,
    # The extreme of two 4-bit codes, and NaN as an e8m0 scale.
    torch.uint8: 0xFF,
}


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(_BITS[tensor.element_size()])


def poison(dtype: torch.dtype) -> int:
    return _POISON.get(dtype, 1)


def _placing(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


class Buffer:
    """The whole buffer travels, and the view is made on the device: a copy would lose its strides."""

    def __init__(self, values: torch.Tensor, layout: str, device: Device) -> None:
        self._device = device
        self._geometry = geometry(values.shape, layout)
        self._fill(values)
        self._sent = device.send(self._host)
        self._handed_out: torch.Tensor | None = None

    def _fill(self, values: torch.Tensor) -> None:
        self._host = torch.empty(self._geometry.length, dtype=values.dtype)
        raw, start = bits(self._host), self._geometry.offset
        has_gaps = self._geometry.length - 2 * start > values.numel()
        for part in (raw,) if has_gaps else (raw[:start], raw[-start:]):
            part.fill_(poison(values.dtype))
        distinct = tuple(slice(None) if stride else slice(1) for stride in self._geometry.strides)
        self._view(raw)[distinct] = bits(values)[distinct]

    def _view(self, buffer: torch.Tensor) -> torch.Tensor:
        return buffer.as_strided(self._geometry.shape, self._geometry.strides, self._geometry.offset)

    def tensor(self) -> torch.Tensor:
        return self._view(self._sent).detach()

    def same_tensor(self) -> torch.Tensor:
        """One object for every call, as a model's weight is, unless a kernel has changed what it views."""
        fresh, earlier = self.tensor(), self._handed_out
        if earlier is None or earlier.requires_grad or _placing(earlier) != _placing(fresh):
            self._handed_out = earlier = fresh
        return earlier

    def fits(self, values: torch.Tensor) -> bool:
        return values.shape == self._geometry.shape and values.dtype == self._host.dtype

    def contents(self) -> torch.Tensor:
        """The operand as it is now, on the host."""
        return self._view(self._device.fetch(self._sent, copy=False))

    def refill(self, values: torch.Tensor | None = None) -> None:
        """Put the operand back, or other values, at the same address."""
        if values is not None:
            self._fill(values)
        self._device.write(self._sent, self._host)

    @contextmanager
    def withheld(self) -> Iterator[None]:
        """A float operand holds NaN in here. The current stream then puts it back, without the host."""
        if not self._sent.is_floating_point() or self._sent.itemsize == 1:
            yield
            return
        kept = self._sent.clone()
        self._sent.fill_(torch.nan)
        yield
        self._sent.copy_(kept)

    def damage(self) -> tuple[str | None, str | None]:
        """What has changed in the operand, and what around it."""
        now = self._device.fetch(self._sent, copy=False)
        if same_bits(now, self._host):
            return None, None
        changed = bits(now) != bits(self._host)
        inside = outside = None
        if count := int(self._view(changed).sum()):
            first = int(self._view(changed).reshape(-1).view(torch.uint8).argmax())
            index = tuple(
                int(axis) for axis in torch.unravel_index(torch.tensor(first), self._geometry.shape)
            )
            before, after = (self._view(buffer)[index].item() for buffer in (self._host, now))
            inside = f"{count} of its elements changed; the first, at {list(index)}, from {before} to {after}"
        self._view(changed).fill_(False)
        if count := int(changed.sum()):
            position = int(changed.view(torch.uint8).argmax()) - self._geometry.offset
            span = self._geometry.length - self._geometry.offset * 2
            where = "before its start" if position < 0 else "in a gap of the view"
            where = "past its end" if position >= span else where
            outside = f"{count} elements outside it changed; the first is {where}, at offset {position}"
        return inside, outside
