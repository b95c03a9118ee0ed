from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, Built, CaseSettings, Flag, Op, Rows, Size, Stream

from . import _scaled_operands as scaled
from ._block_formats import DTYPES
from ._codes import FORMAT
from ._groups import GROUPS, group_sizes

# The case's dtype is the result's.
op = Op(
    "scaled_grouped_linear",
    family="low_precision",
    shapes={
        "tokens": Rows(longest=33000),
        "experts": Size(longest=512, common=(128, 256)),
        "in_features": Size(longest=33000, common=(128, 768)),
        "out_features": Size(longest=12289, common=(128,)),
    },
    params={"format": FORMAT, "groups": GROUPS, "codes": scaled.CODES, "nan_rows": Flag()},
    dtypes=DTYPES,
    scratch=lambda case: case.tokens * case.out_features,
    batch=Batch(("x", "x_scale", "y"), grouped_by="group_sizes"),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    dtype, sign = getattr(torch, case.format), case.profile.sign
    spread = scaled.code_spread(dtype, case.codes)
    x_shape, weight_shape = (
        (case.tokens, case.in_features),
        (case.experts, case.out_features, case.in_features),
    )
    zero_rows = case.profile.special_rows == "zero"

    def x(stream: Stream) -> Tensor:
        values = scaled.drawn_codes(stream, x_shape, dtype, case.codes, sign)
        values[1::3] *= not zero_rows
        return values if dtype == torch.int8 else scaled.with_nan_rows(case, values)

    def weight(stream: Stream) -> Tensor:
        return scaled.drawn_codes(stream, weight_shape, dtype, case.codes, max(sign, 0))

    def x_scale(stream: Stream) -> Tensor:
        factors = scaled.uneven_factors(stream, case.tokens, 1) * scaled.profile_factors(
            case, stream, case.tokens, 1
        )
        factors[1::3] *= not zero_rows
        return scaled.with_nan_rows(case, factors[:, 0] * case.profile.magnitude() / spread)

    def weight_scale(stream: Stream) -> Tensor:
        return scaled.uneven_factors(stream, *weight_shape[:2]) / (spread * math.sqrt(case.in_features))

    return {
        "x": Built(x_shape, x, dtype=dtype),
        "weight": Built(weight_shape, weight, dtype=dtype),
        "x_scale": Built((case.tokens,), x_scale, dtype=torch.float32),
        "weight_scale": Built(weight_shape[:2], weight_scale, dtype=torch.float32),
        "group_sizes": group_sizes(case),
        "out_dtype": case.dtype,
    }


@op.constraint
def objection(case: CaseSettings) -> str | None:
    return "int8 has no subnormal codes" if (case.format, case.codes) == ("int8", "subnormal") else None


@op.reference
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    groups = (x * x_scale[:, None]).split(group_sizes.tolist())
    experts = zip(groups, weight.unbind(), weight_scale.unbind(), strict=True)
    products = [rows @ (codes * scale[:, None]).T for rows, codes, scale in experts if len(rows)]
    return torch.cat(products) if products else x_scale.new_zeros(0, weight.shape[1])


@op.judged
def sound_rows(x_scale: Tensor, **rest: Any) -> dict[str, Tensor]:
    return {"y": ~x_scale.isnan()[:, None]}
