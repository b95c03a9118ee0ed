from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Op

from ._codes import FORMAT
from ._row_quantizer import is_possible, nearest_code, quantize_rows, result_dtypes, scaled_rows
from ._rows import RANK, SHAPES, leading

op = Op(
    "quantize",
    family="quantization",
    shapes=SHAPES,
    params={"to": FORMAT, "rank": RANK},
    outputs=("codes", "scale"),
    output_dtypes=result_dtypes,
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": Data((*leading(case), case.hidden)), "to": getattr(torch, case.to)}


@op.reference
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    return quantize_rows(x, to)


@op.comparable
def ties_settled(outputs: Mapping[str, Tensor], x: Tensor, to: torch.dtype) -> dict[str, Tensor]:
    """Reads either code of a near tie as the same one, and any finite scale of a zero row as 0."""
    scaled, true_scale = scaled_rows(x, to)
    codes, scale = outputs["codes"].double(), outputs["scale"]
    return {
        "codes": nearest_code(scaled, to).where(is_possible(codes, scaled, to), codes),
        "scale": scale.where((true_scale > 0) | ~scale.isfinite(), 0),
    }
