"""Reading a live tensor. On the host this calls no torch op, since any of them may be the faulty one."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from kconform.capture.axes import Labels

Bits = npt.NDArray[Any]
"""A tensor's elements as integers of their width, since numpy lacks some of torch's dtypes."""

FINITE, INFINITE, NAN = range(3)
_WIDTHS = {1: "|u1", 2: "<i2", 4: "<i4", 8: "<i8", 16: "|V16"}
# An infinity's bits, the same with the sign, and the unsigned type. Those of a NaN are larger.
_INFINITIES = {
    torch.float16: (0x7C00, 0xFC00, np.uint16),
    torch.bfloat16: (0x7F80, 0xFF80, np.uint16),
    torch.float32: (0x7F80 << 16, 0xFF80 << 16, np.uint32),
    torch.float64: (0x7FF0 << 48, 0xFFF0 << 48, np.uint64),
}


# The values of an element's most significant byte with which it must be finite.
_TOP_BYTES = {
    dtype: bytes(top for top in range(256) if top & 0x7F < positive >> 8 * (dtype.itemsize - 1))
    for dtype, (positive, *_) in _INFINITIES.items()
}
_SHORT_BYTES = 1 << 15


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements lie in memory where its strides say."""
    return tensor.layout is torch.strided and not (
        tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._python_dispatch  # type: ignore[attr-defined]
    )


def _view(tensor: Tensor) -> Bits:
    """Tensor.numpy would make the storage one that can never be resized."""
    width = tensor.element_size()
    if not (address := tensor.data_ptr()):
        return np.zeros(tuple(tensor.shape), _WIDTHS[width])
    interface = {
        "version": 3,
        "shape": tuple(tensor.shape),
        "typestr": _WIDTHS[width],
        "data": (address, True),
        "strides": None if tensor.is_contiguous() else tuple(step * width for step in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor))


def copied(tensor: Tensor, labels: Labels, picks: Mapping[str, list[int]]) -> Bits:
    """The picked slices, on the host."""
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.clone()
    cuts = [(axis, picks[label]) for axis, label in enumerate(labels) if label and label in picks]
    # The longest axis first, which leaves least for the others.
    cuts.sort(key=lambda cut: -tensor.shape[cut[0]])
    if tensor.is_cpu:
        bits = _view(tensor) if cuts else _view(tensor).copy("K")
    elif cuts:
        axis, indices = cuts.pop(0)
        runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        bits = np.concatenate([_view(tensor.narrow(axis, int(run[0]), len(run)).cpu()) for run in runs], axis)
    else:
        bits = _view(tensor.cpu()).copy("K")
    for axis, indices in cuts:
        # Not `take`, which would first copy all of a strided array.
        bits = bits.swapaxes(0, axis)[indices].swapaxes(0, axis)
    return bits


def as_tensor(bits: Bits, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(bits.view(np.complex128) if bits.itemsize == 16 else bits).view(dtype)


def may_hold_nonfinite(tensor: Tensor) -> bool:
    """Of a tensor on the host. For a short one this takes a tenth of `worst_value`'s time."""
    if (tops := _TOP_BYTES.get(tensor.dtype)) is None or type(tensor) is not Tensor:
        return False
    if (
        (size := tensor.nbytes) > _SHORT_BYTES
        or not tensor.is_contiguous()
        or not (address := tensor.data_ptr())
    ):
        return True
    width = tensor.itemsize
    return bool(ctypes.string_at(address, size)[width - 1 :: width].translate(None, tops))


def worst_value(tensor: Tensor) -> int:
    """FINITE, INFINITE or NAN."""
    if (infinities := _INFINITIES.get(tensor.dtype)) is None or not tensor.numel():
        return FINITE
    if not tensor.is_cpu:
        return FINITE if tensor.isfinite().all() else NAN if tensor.isnan().any() else INFINITE
    positive, negative, unsigned = infinities
    bits = _view(tensor)
    beyond = max(
        int(np.maximum.reduce(bits, None)) - positive,
        int(np.maximum.reduce(bits.view(unsigned), None)) - negative,
    )
    return FINITE if beyond < 0 else NAN if beyond else INFINITE
