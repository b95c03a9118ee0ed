from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Flag, Normal, Op, Rows, Size, Stream, in_float32

from ._bias import biased
from ._codes import FORMAT, LARGEST_CODE

# The case's dtype is the result's.
op = Op(
    "scaled_linear",
    family="quantization",
    shapes={"tokens": Rows(longest=33000), "in_features": Size(), "out_features": Size(longest=33000)},
    params={"format": FORMAT, "bias": Flag()},
    rowwise=("x", "x_scale"),
    scratch=lambda case: case.tokens * case.out_features,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    dtype = getattr(torch, case.format)
    largest = LARGEST_CODE[dtype]
    spread = largest / 2.5

    def codes(rows: int) -> Built:
        def build(stream: Stream) -> Tensor:
            values = stream.normal((rows, case.in_features)) * spread
            values = values.abs() * case.profile.sign if case.profile.sign else values
            return (
                values.round().clamp(-128, largest)
                if dtype == torch.int8
                else values.clamp(-largest, largest)
            )

        return Built((rows, case.in_features), build, dtype=dtype)

    def scales(rows: int, typical: float) -> Built:
        return Built(
            (rows,), lambda stream: (stream.normal((rows,)).abs() + 0.25) * typical / 2, dtype=torch.float32
        )

    sum_growth = case.in_features if case.profile.sign else math.sqrt(case.in_features)
    return {
        "x": codes(case.tokens),
        "weight": codes(case.out_features),
        "x_scale": scales(case.tokens, case.profile.magnitude() / spread),
        "weight_scale": scales(case.out_features, 1 / spread / sum_growth),
        "out_dtype": case.dtype,
        "bias": Normal((case.out_features,)) if case.bias else None,
    }


@op.reference
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    with in_float32():
        rows, columns = x * x_scale[:, None], weight * weight_scale[:, None]
    return biased(rows @ columns.T, bias, rows.shape[1])
