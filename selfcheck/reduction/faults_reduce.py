"""Faults in reduce: starting values, ties, narrow sums, split rows and axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import in_blocks
from .._shared.common_faults import CommonFaults
from .._shared.planting import Planter, backward_only, with_values
from .._shared.tensors import INTEGERS, with_fn
from .._shared.types import HALVES
from .kernels import CORRECT, OnRows, reduce

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
FLOATS, WIDE_INTEGERS = ("float32", *HALVES), INTEGERS[:2]


def computing(fn: str, name: str, on_rows: OnRows, dtypes: Sequence[str] = FLOATS) -> None:
    def values(rows: Tensor) -> Tensor:
        y: Tensor = getattr(torch, fn)(rows, dim=1)
        return with_values(y, lambda y: on_rows(rows.detach()).to(y.dtype)) if rows.numel() else y

    catalogue.fault("reduce", f"{fn} {name}", when=with_fn(fn), dtypes=dtypes)(
        partial(reduce, on_rows=values)
    )


def differentiating(fn: str, name: str, on_rows: OnRows) -> None:
    catalogue.fault("reduce", f"the gradient of {fn} {name}", when=with_fn(fn))(
        backward_only(reduce, partial(reduce, on_rows=on_rows))
    )


def narrow_sum(dtype: torch.dtype, rows: Tensor) -> Tensor:
    total = torch.zeros(len(rows), dtype=dtype)
    for part in in_blocks(rows, max(4, rows.shape[1] // 1024)).sum(2).unbind(1):
        total += part
    return total


def whole_tiles(rows: Tensor, tile: int) -> Tensor:
    return rows[:, : rows.shape[1] // tile * tile or None]


def by_lanes(rows: Tensor) -> Tensor:
    """Of tied lanes the first wins, whatever its index."""
    order = (torch.arange(rows.shape[1]) % 32).argsort(stable=True)
    return order[rows[:, order].argmax(1)]


def by_parts(rows: Tensor) -> Tensor:
    """A part whose elements are all -inf spoils the whole."""
    peaks = [part.amax(1, keepdim=True) for part in rows.split(128, 1)]
    parts = [
        (part - peak).exp().sum(1).log() + peak[:, 0]
        for part, peak in zip(rows.split(128, 1), peaks, strict=True)
    ]
    return torch.stack(parts).logsumexp(0).where(rows.amax(1).isfinite(), rows.logsumexp(1))


for name in HALVES:
    computing("sum", f"is held in {name}", partial(narrow_sum, getattr(torch, name)), [name])
computing("sum", "is held in the input's dtype", lambda rows: rows.sum(1, dtype=rows.dtype), INTEGERS[1:])
computing("sum", "is held in float32", lambda rows: rows.float().sum(1), WIDE_INTEGERS)
computing("sum", "of bool is held in 16 bits", lambda rows: rows.sum(1, dtype=torch.int16), ["bool"])
computing("sum", "of float64 is held in float32", lambda rows: rows.float().sum(1), ["float64"])
computing("mean", "stores its sum in float16", lambda rows: rows.sum(1).half() / rows.shape[1], ["float16"])
computing("mean", "counts the padding of a tile", lambda rows: in_blocks(rows, 32).flatten(1).mean(1))
computing("var", "divides by n", lambda rows: rows.var(1, correction=0))
computing(
    "var",
    "is E[x²] - E[x]²",
    lambda rows: (rows.square().mean(1) - rows.mean(1).square()) * (rows.shape[1] / (rows.shape[1] - 1)),
    ["float32"],
)
computing("amax", "starts from 0", lambda rows: rows.amax(1).clamp_min(0), (*FLOATS, *INTEGERS[:3]))
computing("amax", "starts from -1e30", lambda rows: rows.amax(1).clamp_min(-1e30), ["float32", "bfloat16"])
computing(
    "amin", "starts from the largest finite number", lambda rows: rows.amin(1).clamp_max(65504), ["float16"]
)
computing("amin", "passes through float32", lambda rows: rows.float().amin(1), WIDE_INTEGERS)
computing("logsumexp", "does not subtract the peak", lambda rows: rows.exp().sum(1).log())
computing(
    "logsumexp",
    "of infinities is NaN",
    lambda rows: (rows - rows.amax(1, keepdim=True)).logsumexp(1) + rows.amax(1),
)
computing("logsumexp", "is NaN if a part is all -inf", by_parts)
computing(
    "argmax", "takes the last of a tie", lambda r: r.shape[1] - 1 - r.flip(1).argmax(1), (*FLOATS, *INTEGERS)
)
computing("argmax", "breaks a tie by lane", by_lanes)
computing("argmax", "has an index of 16 bits", lambda rows: rows.argmax(1).short())
computing("argmax", "compares in bfloat16", lambda rows: rows.bfloat16().argmax(1), ["float32", "float16"])
computing("argmax", "of a row of -inf is -1", lambda rows: rows.argmax(1).where(rows.amax(1) > -math.inf, -1))
for fn in ("sum", "amax", "argmax", "logsumexp"):
    computing(
        fn,
        "drops the last part-filled tile of 1024",
        lambda r, fn=fn: getattr(whole_tiles(r, 1024), fn)(1),  # type: ignore[misc]
    )

differentiating("amax", "goes to one of a tie", lambda rows: rows.max(1).values)
differentiating("mean", "is that of a sum", lambda rows: rows.sum(1))
differentiating("var", "divides by n", lambda rows: rows.var(1, correction=0))


def _has_equal_sizes(case: Any) -> bool:
    return bool(case.d0 == case.d1 == case.d2 == case.d3 > 1)


plant.misled(
    "reduce",
    "dims that lie apart are taken to be neighbours",
    lambda true: {"dims": (0, 1)},
    when=lambda case: _has_equal_sizes(case) and case.dims == "d0_d2",
)
plant.misled(
    "reduce",
    "the dim of a channels-last tensor is not mapped",
    lambda true: {"x": true.x.permute(0, 2, 3, 1).reshape(true.x.shape)},
    when=lambda case: case.layouts.get("x") == "channels_last",
)
catalogue.fault("reduce", "an empty sum is left unwritten", when=lambda case: case.d1 == 0)(
    partial(reduce, on_rows=lambda rows: rows.sum(1) + torch.empty(len(rows)))
)
common.operand_through_float16("reduce", "x")
common.result_through_bfloat16("reduce")
common.gradient_tail_unwritten("reduce", "x", "d1", -1, 1024)
common.stale_options("reduce", "x", "fn")
common.stale_options("reduce", "x", "dims")
