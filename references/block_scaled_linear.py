from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Op, Rows, Size, in_float32

from ._bias import biased
from ._block_formats import DTYPES, E4M3, FORMAT, FORMATS, dequantized, ragged_objection, scale_values
from ._block_operands import SCALES, operands
from ._scaled_operands import CODES, range_objection

# The case's dtype is the result's.
op = Op(
    "block_scaled_linear",
    family="low_precision",
    shapes={
        "tokens": Rows(longest=33000, common=(128, 129)),
        "in_features": Size(common=(128, 512, 2880, 7168)),
        "out_features": Size(longest=33000, common=(128, 576)),
    },
    params={
        "format": FORMAT,
        "bias": Flag(),
        "global_scale": Flag(),
        "pow2_scales": Flag(),
        "scales": SCALES,
        "codes": CODES,
        "nan_rows": Flag(),
    },
    dtypes=DTYPES,
    rowwise=("x", "x_scale"),
    scratch=lambda case: max(case.tokens, case.in_features) * case.out_features,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return operands(case) | {"format": case.format, "out_dtype": case.dtype, "pow2_scales": case.pow2_scales}


@op.constraint
def objection(case: CaseSettings) -> str | None:
    format = FORMATS[case.format]
    if case.global_scale and case.format != "nvfp4":
        return "only nvfp4 has a global_scale"
    if case.pow2_scales and case.format != "fp8":
        return "pow2_scales is a promise about fp8 scales"
    if case.codes != "normal" and (format.codes != E4M3 or case.scales in ("extreme", "least")):
        return f"codes: {case.codes} needs 8-bit codes, and scales of an ordinary size"
    ragged = ragged_objection(case.format, "in_features", case.in_features)
    return ragged or range_objection(case, format.scales == torch.uint8)


@op.reference
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    global_scale: Tensor | None = None,
    pow2_scales: bool = False,
) -> Tensor:
    rows = dequantized(x, x_scale, FORMATS[format].block())
    columns = dequantized(weight, weight_scale, FORMATS[format].block(square=format == "fp8"))
    if global_scale is not None:
        # The product without it would not fit float16.
        with in_float32():
            rows = rows * global_scale
    return biased(rows @ columns.T, bias, rows.shape[1])


@op.judged
def sound_rows(x_scale: Tensor, **rest: Any) -> dict[str, Tensor]:
    return {"y": ~scale_values(x_scale).isnan().any(-1, keepdim=True)}
