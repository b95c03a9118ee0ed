from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Normal, Op, Stream

from ._codes import FORMAT
from ._norms import EPS, unit_rms
from ._row_quantizer import (
    has_definite_scale,
    plant_peaks,
    quantize_rows,
    result_dtypes,
    wrong_quantization,
)
from ._rows import RANK, SHAPES, leading
from ._storage import FLOAT32_UNIT, storage_of

op = Op(
    "add_rms_norm_quantize",
    family="low_precision",
    shapes=SHAPES,
    params={"eps": EPS, "to": FORMAT, "rank": RANK},
    outputs=("codes", "scale", "sum"),
    output_dtypes=result_dtypes,
    rowwise=("x", "residual"),
    batch_axes=lambda case: len(leading(case)),
    scratch=lambda case: math.prod(leading(case)) * case.hidden,
)


def _heavy_ends(weight: Tensor, stream: Stream) -> Tensor:
    """So that the planted peaks stay the largest: a positive one first, and a negative one last."""
    weight[0] = weight[0].abs() + 2
    weight[-1] = -weight[-1].abs() - 2
    return weight


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    data = Data((*leading(case), case.hidden), edit=lambda values, stream: plant_peaks(values))
    return {
        "x": data,
        "residual": data,
        "weight": Normal((case.hidden,), edit=_heavy_ends),
        "eps": case.eps,
        "to": getattr(torch, case.to),
    }


@op.reference
def add_rms_norm_quantize(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    total = x + residual
    return *quantize_rows(unit_rms(total, eps) * weight, to), total


def _norm_and_slack(
    dtype: torch.dtype, x: Tensor, residual: Tensor, weight: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    unit, underflow = storage_of(dtype)
    norm = unit_rms(x + residual, eps) * weight
    # Stored: the sum, which also moves the statistic, the unit row and the product. The statistic's own
    # float32 sum may lose a share of every term.
    share = 4 * unit + (16 + x.shape[-1] / 4) * FLOAT32_UNIT
    return norm, norm.abs() * share + (norm != 0) * (underflow * (1 + weight.abs()))


@op.judge(instead_of=["codes"])
def codes_follow_the_scale(
    outputs: Mapping[str, Tensor], to: torch.dtype, dtypes: Mapping[str, torch.dtype], **arguments: Any
) -> str | None:
    return wrong_quantization(outputs, *_norm_and_slack(dtypes["x"], **arguments), to)


@op.judged
def definite_scales(
    to: torch.dtype, dtypes: Mapping[str, torch.dtype], **arguments: Any
) -> dict[str, Tensor]:
    return {"scale": has_definite_scale(*_norm_and_slack(dtypes["x"], **arguments))}
