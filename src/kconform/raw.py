"""A tensor's bare memory, reached without numpy and without any op that a library could override."""

from __future__ import annotations

import ctypes

import torch

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def raw_bytes(tensor: torch.Tensor) -> memoryview:
    """Of a tensor on the host. Writing to them changes it only if it is contiguous."""
    if not tensor.numel():
        return memoryview(bytearray())
    dense = _dense(tensor)
    memory = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
    vars(memory)["owner"] = dense
    return memoryview(memory).cast("B")


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.dtype != second.dtype or first.shape != second.shape:
        return False
    first, second = _dense(first), _dense(second)
    return not _memcmp(first.data_ptr(), second.data_ptr(), first.nbytes)


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    return torch._C.TensorBase.contiguous(tensor)
