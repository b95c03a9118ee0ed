from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Op, Real, implausible_counts

from . import _tensors
from ._independence import dependence

op = Op(
    "dropout",
    family="training",
    shapes=_tensors.SHAPES,
    params={"p": Real(0.1, minimum=0, maximum=0.999), "rank": _tensors.RANK},
    differentiable=("x",),
)

# Independence between seeds is judged on this many elements of each.
_BETWEEN_SEEDS = 1 << 13


@op.constraint
def misfit(case: CaseSettings) -> str | None:
    if 4 * case.profile.peak() / (1 - case.p) > torch.finfo(case.dtype).max:
        return "the kept values would overflow"
    return _tensors.misfit(case)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data(_tensors.shape(case)),
        # Kernels take a float32, whose rounding 1/(1 - p) would magnify.
        "p": float(torch.tensor(case.p, dtype=torch.float32)),
        "seed": int(case.stream("seed").integers(2**31, ())),
    }


@op.reference
def dropout(x: Tensor, p: float, seed: int, chosen: Tensor | None = None) -> Tensor:
    if chosen is None:
        chosen = torch.rand(x.shape, generator=torch.Generator().manual_seed(seed)) >= p
    return x * (chosen.to(x.dtype) / (1 - p))


@op.choice
def mask(
    outputs: Mapping[str, Tensor], x: Tensor, p: float, dtypes: Mapping[str, torch.dtype], **rest: Any
) -> Tensor:
    """It holds the rounding of the kernel's scale too. All elements share that, so it looks like a bias."""
    kept, share = (outputs["y"] != 0) | (p == 0), torch.tensor(1 - p, dtype=torch.float64)
    scales = [1 / share, (1 / share).to(dtypes["x"]).double(), 1 / share.to(dtypes["x"]).double()]
    scale = min(scales, key=lambda each: float((outputs["y"] - x * kept * each).abs().sum()))
    return kept * (scale * share)


def _shows_the_mask(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A zero may be kept or dropped alike, and a device may flush a subnormal number."""
    return x.abs() >= max(torch.finfo(dtype).tiny, torch.finfo(torch.float32).tiny)


@op.judged_gradients
def where_the_mask_shows(x: Tensor, p: float, dtypes: Mapping[str, torch.dtype], **rest: Any) -> Arguments:
    return {"grad x": _shows_the_mask(x, dtypes["x"]) | (p == 0)}


@op.judge(draws=4)
def wrong_mask(
    outputs: Mapping[str, Tensor], x: Tensor, p: float, dtypes: Mapping[str, torch.dtype], **rest: Any
) -> str | None:
    counted = _shows_the_mask(x, dtypes["x"])
    dropped = (outputs["y"] == 0) & counted
    if not counted.any():
        return None
    return _wrong_rate(dropped, counted, p) or _dependent(
        dropped.reshape(len(dropped), -1), counted.flatten(), p
    )


def _wrong_rate(dropped: Tensor, counted: Tensor, p: float) -> str | None:
    """In the whole, in each slice, at each place in a vector, and in ever longer stretches at the end."""
    both = torch.stack([dropped.sum(0), counted * len(dropped)])
    flat = both.reshape(2, -1)
    lengths = [1 << power for power in range(flat.shape[1].bit_length())]
    parts = {"the elements": flat.sum(1, keepdim=True)}
    for axis in range(counted.dim() if counted.dim() > 1 else 0):
        parts[f"slice {{}} along axis {axis}"] = both.movedim(axis + 1, 1).flatten(2).sum(2)
    parts["the elements at place {} of each 16"] = torch.stack(
        [flat[:, at::16].sum(1) for at in range(16)], 1
    )
    parts["the last 2^{} elements"] = torch.stack([flat[:, -length:].sum(1) for length in lengths], 1)
    for name, (seen, trials) in parts.items():
        if (off := implausible_counts(seen, trials, p, rate=1e-10 / len(parts))).any():
            at = int(off.nonzero()[0])
            return (
                f"y: {float(seen[at] / trials[at]):.2%} of {name.format(at)} are dropped, expected {p:.2%} "
                f"({int(seen[at])} of {int(trials[at])}, over {len(dropped)} seeds)"
            )
    return None


def _dependent(dropped: Tensor, counted: Tensor, p: float) -> str | None:
    if len(counted) > _BETWEEN_SEEDS and (found := dependence(dropped[0], counted, p, p)):
        return f"y: elements that are {found.lag} apart are not dropped independently; {found}"
    head = counted[:_BETWEEN_SEEDS]
    if found := dependence(dropped[:, : len(head)].flatten(), head.repeat(len(dropped)), p, p):
        seeds = round(found.lag / len(head))
        apart = f"{abs(found.lag - seeds * len(head))} places and {seeds} seeds apart"
        return f"y: elements that are {apart} are not dropped independently; {found}"
    return None
