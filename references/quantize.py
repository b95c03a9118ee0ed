from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Op, in_float32

from ._codes import FORMAT, LARGEST_CODE
from ._rows import RANK, SHAPES, leading

op = Op(
    "quantize",
    family="quantization",
    shapes=SHAPES,
    params={"to": FORMAT, "rank": RANK},
    outputs=("codes", "scale"),
    output_dtypes=lambda case: {"codes": getattr(torch, case.to), "scale": torch.float32},
    rowwise=("x",),
)
# How far float32 can move x / scale, relatively, by way of an approximate reciprocal.
_TIPPABLE = 8 * 2.0**-24


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": Data((*leading(case), case.hidden)), "to": getattr(torch, case.to)}


def _scaled(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True) / LARGEST_CODE[to]
    return x / scale.where(scale > 0, 1), scale[..., 0]


def _nearest(scaled: Tensor, to: torch.dtype) -> Tensor:
    return scaled.round() if to == torch.int8 else scaled.to(to).to(scaled.dtype)


@op.reference
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    with in_float32():
        scaled, scale = _scaled(x, to)
    return _nearest(scaled, to), scale


@op.comparable
def ties_settled(outputs: Mapping[str, Tensor], x: Tensor, to: torch.dtype) -> dict[str, Tensor]:
    """Reads either code of a near tie as the same one, and any finite scale of a zero row as 0."""
    scaled, true_scale = _scaled(x, to)
    codes, nearest, scale = outputs["codes"].double(), _nearest(scaled, to), outputs["scale"]
    as_near = (codes - scaled).abs() <= (nearest - scaled).abs() + 2 * _TIPPABLE * scaled.abs()
    return {
        "codes": nearest.where(as_near, codes),
        "scale": scale.where((true_scale > 0) | ~scale.isfinite(), 0),
    }
