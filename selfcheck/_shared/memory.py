"""Reading and writing a tensor's storage at the addresses that a faulty kernel computes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .fused import fused


def memory(x: Tensor) -> Tensor:
    """The whole allocation that x is a view of."""
    return x.detach().as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)


def offsets(shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    total = torch.zeros((), dtype=torch.int64)
    for size, stride in zip(shape, strides, strict=True):
        total = total[..., None] + torch.arange(size) * stride
    return total


def read_with(x: Tensor, strides: Sequence[int]) -> Tensor:
    """x as a kernel that assumes these strides sees it. Reads past the allocation wrap round."""
    if not x.numel() or tuple(strides) == x.stride():
        return x
    whole = memory(x)
    seen = whole[(x.storage_offset() + offsets(x.shape, strides)) % len(whole)]
    return fused(lambda _: (seen, lambda grad: [grad]), x)


def written_with(values: Tensor, strides: Sequence[int], buffer: Tensor) -> Tensor:
    """The buffer after values are stored in it with these strides. Writes past its end are lost."""
    places = offsets(values.shape, strides)
    inside = places < buffer.numel()
    memory(buffer)[places[inside]] = values[inside]
    return buffer


def as_rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def read_rows(x: Tensor, width: int, row_stride: int) -> Tensor:
    """`width` adjacent elements of a matrix's storage for each of its rows. Past the end lie zeros."""
    whole, address = memory(x), int(x.storage_offset()) + offsets((len(x), width), (row_stride, 1))
    return whole[address.clamp(max=len(whole) - 1)].masked_fill(address >= len(whole), 0)


def as_if_dense(x: Tensor) -> Tensor:
    """What a kernel reads when it takes x's address and ignores its strides."""
    room = x.untyped_storage().nbytes() // x.element_size() - int(x.storage_offset())
    return x.as_strided((x.numel(),), (1,)).view(x.shape) if room >= x.numel() else x
