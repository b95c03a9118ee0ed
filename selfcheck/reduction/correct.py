"""Reductions and running sums in other orders."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, SEQUENTIAL, Arithmetic, in_blocks
from .._shared.fused import fused
from .._shared.planting import with_values
from .._shared.tensors import EVERY_DTYPE
from .._shared.types import Change
from .kernels import CORRECT, cumsum, reduce

catalogue = Catalogue()

for op, kernel in CORRECT.items():
    catalogue.correct(op, "on rows, in float32", dtypes=EVERY_DTYPE)(kernel)


def _reduced(ops: Arithmetic, fn: str, rows: Tensor) -> Tensor:
    length = rows.shape[1]
    if fn == "var":
        return ops.moments(rows)[1] * (length / (length - 1))
    if fn == "logsumexp":
        peak = rows.amax(1, keepdim=True).nan_to_num(posinf=0, neginf=0)
        return ops.log(ops.sum(ops.exp(rows - peak))) + peak
    return ops.sum(rows) * (1 / length if fn == "mean" else 1)


def in_style(ops: Arithmetic, x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    def on_rows(rows: Tensor) -> Tensor:
        y = getattr(torch, fn)(rows, dim=1)
        # Welford's updates have no answer for an infinity.
        is_usual = fn in ("sum", "mean", "var", "logsumexp") and rows.numel()
        return with_values(y, lambda y: _reduced(ops, fn, rows.detach())[:, 0]) if is_usual else y

    return reduce(x, fn, dims, keepdim, on_rows)


catalogue.correct("reduce", "sequential sums")(partial(in_style, SEQUENTIAL))
catalogue.correct("reduce", "lanes, Welford's updates and fast functions")(partial(in_style, APPROXIMATE))


@catalogue.correct("reduce", "in float64", dtypes=EVERY_DTYPE)
def wide_reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    def on_rows(rows: Tensor) -> Tensor:
        y: Tensor = getattr(torch, fn)(rows.double() if rows.is_floating_point() else rows, dim=1)
        return y

    return reduce(x, fn, dims, keepdim, on_rows)


def _one_by_one(rows: Tensor) -> Tensor:
    return torch.from_numpy(np.cumsum(rows.numpy(), 1))


def _by_doubling(rows: Tensor) -> Tensor:
    """Hillis and Steele's scan in each block, and then the blocks' totals one by one."""
    size = min(256, 1 << rows.shape[1].bit_length())
    blocks = in_blocks(rows, size)
    for step in (1 << bit for bit in range(size.bit_length() - 1)):
        blocks = blocks + F.pad(blocks, (step, 0))[..., :size]
    carried = F.pad(_one_by_one(blocks[..., -1]), (1, 0))[:, :-1]
    return (blocks + carried[..., None]).flatten(1)[:, : rows.shape[1]]


def _scanning(scan: Change, rows: Tensor) -> Tensor:
    return fused(lambda rows: (scan(rows.detach()), lambda dy: [scan(dy.flip(1)).flip(1)]), rows)


for name, scan in (("one term after another", _one_by_one), ("by doubling, in blocks", _by_doubling)):
    catalogue.correct("cumsum", name, dtypes=EVERY_DTYPE)(partial(cumsum, on_rows=partial(_scanning, scan)))
