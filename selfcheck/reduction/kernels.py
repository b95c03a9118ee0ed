"""The correct reductions and running sums that faults are planted in. They work on rows."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.tensors import widened
from .._shared.types import Change, Kernel

OnRows = Callable[[Tensor], Tensor]
"""From [rows, length] to [rows]."""


def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool, on_rows: OnRows | None = None) -> Tensor:
    dtype = x.dtype
    if fn == "argmax" or (fn == "sum" and not x.is_floating_point()):
        dtype = torch.int64
    elif fn == "logsumexp" and not x.is_floating_point():
        x, dtype = x.float(), torch.float32
    sizes = x.shape or (1,)
    axes = sorted(dim % len(sizes) for dim in dims)
    kept = [axis for axis in range(len(sizes)) if axis not in axes]
    rows = widened(x).reshape(sizes).permute(*kept, *axes)
    rows = rows.reshape(math.prod(rows.shape[: len(kept)]), math.prod(rows.shape[len(kept) :]))
    y = on_rows(rows) if on_rows else getattr(torch, fn)(rows, dim=1)
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape) if keepdim or axis in kept]
    return y.reshape(shape).to(dtype)


def cumsum(x: Tensor, dim: int, on_rows: Change = lambda rows: rows.cumsum(1)) -> Tensor:
    lines = torch.atleast_1d(widened(x) if x.is_floating_point() else x.long()).movedim(dim, -1)
    y = on_rows(lines.reshape(math.prod(lines.shape[:-1]), lines.shape[-1])).view(lines.shape)
    return y.movedim(-1, dim).reshape(x.shape).to(x.dtype if x.is_floating_point() else torch.int64)


CORRECT: dict[str, Kernel] = {"reduce": reduce, "cumsum": cumsum}
OPERANDS = {"reduce": "x", "cumsum": "x"}
FORWARD_ONLY: tuple[str, ...] = ()
