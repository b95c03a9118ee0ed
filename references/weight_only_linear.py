from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Flag, Op, Rows, Size, unpack_4bit

from ._bias import biased
from ._block_formats import DTYPES, FORMATS, dequantized
from ._scaled_operands import range_objection
from ._weight_only_operands import LEVELS, SCALES, operands
from .rounding.zero_points import with_zero_points_apart

op = Op(
    "weight_only_linear",
    family="low_precision",
    shapes={
        "tokens": Rows(longest=33000, common=(16, 65)),
        "in_features": Size(common=(128, 2880, 4096)),
        "out_features": Size(longest=33000, common=(128, 256)),
        "group_size": Size("in_features", divides="in_features", common=(16, 32, 128, 256)),
    },
    params={
        "format": Choice(tuple(LEVELS)),
        "zeros": Flag(),
        "bias": Flag(),
        "scales": SCALES,
        "nan_rows": Flag(),
    },
    dtypes=DTYPES,
    rowwise=("x",),
    scratch=lambda case: max(case.tokens, case.in_features) * case.out_features,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return operands(case) | {"format": case.format, "group_size": case.group_size}


@op.constraint
def objection(case: CaseSettings) -> str | None:
    if case.format == "mxfp4" and (case.group_size != 32 or case.zeros or case.scales == "signed"):
        return "mxfp4 has a group_size of 32, no zeros and no signed scales"
    if case.format == "int4" and case.group_size % 2:
        return "a group of int4 codes fills whole bytes, so group_size must be even"
    return range_objection(case, case.format == "mxfp4")


@op.reference
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if format == "mxfp4":
        weights = dequantized(weight, scales, FORMATS[format].block())
    else:
        codes = (unpack_4bit(weight) if format == "int4" else weight.long()).view(*scales.shape, group_size)
        centred = codes - (LEVELS[format] // 2 if zeros is None else zeros[..., None])
        weights = (centred * scales.double()[..., None]).flatten(1)
    return biased(x.double() @ weights.T, bias, x.shape[1])


op.rounding(with_zero_points_apart(weight_only_linear))


@op.judged
def sound_rows(x: Tensor, **rest: Any) -> dict[str, Tensor]:
    return {"y": ~x.isnan().any(-1, keepdim=True)}
