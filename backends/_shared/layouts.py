"""Layout conversions. Each copies only what a library does not claim to take, so that the rest is tested."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor

from kconform import conversion


def dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else unit_last_stride(tensor if tensor.is_contiguous() else fresh(tensor))


def unit_last_stride(tensor: Tensor) -> Tensor:
    """For a kernel that reads every stride but the last."""
    return tensor if tensor.stride(-1) == 1 else fresh(tensor)


def dense_rows(tensor: Tensor) -> Tensor:
    """For a kernel that reads only the first stride, as those fed from a fused projection do."""
    return sliced(tensor) if tensor[:1].is_contiguous() else fresh(tensor)


def sliced(tensor: Tensor) -> Tensor:
    """For a kernel that takes slices of a dense tensor, but no permuted, stepped or expanded view."""
    axes = pairwise(zip(tensor.stride(), tensor.shape, strict=True))
    nested = all(outer >= inner * size for (outer, _), (inner, size) in axes)
    return tensor if nested and tensor.stride(-1) == 1 else fresh(tensor)


def aligned(tensor: Tensor) -> Tensor:
    """For a matrix product that states that its operands are dense, from a 16-byte boundary."""
    strides = tuple(math.prod(tensor.shape[axis + 1 :]) for axis in range(tensor.dim()))
    ready = tensor.stride() == strides and tensor.data_ptr() % 16 == 0
    return tensor if ready else fresh(tensor)


@conversion()
def fresh(tensor: Tensor) -> Tensor:
    """A dense copy. `contiguous()` would keep any stride of an axis of length 1, and kernels check those."""
    return tensor.clone(memory_format=torch.contiguous_format)


@conversion()
def lengths_of(cu_seqlens: Tensor) -> list[int]:
    return [end - start for start, end in pairwise(cu_seqlens.tolist())]


@conversion()
def packed(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """[B,H,S,D] as [B*S,H,D], with its cumulative lengths."""
    batch, _, length, _ = tensor.shape
    starts = torch.tensor([row * length for row in range(batch + 1)], dtype=torch.int32)
    return tensor.transpose(1, 2).flatten(0, 1), starts.to(tensor.device)


def unpacked(tensor: Tensor, like: Tensor) -> Tensor:
    """[B*S,H,D] back in the [B,H,S,D] of `like`."""
    return torch.unflatten(tensor, 0, (like.shape[0], like.shape[2])).transpose(1, 2)
