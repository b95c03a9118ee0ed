from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Op, Stream

from ._activations import ACTIVATIONS, activate, activate_gated
from ._codes import FORMAT
from ._row_quantizer import (
    has_definite_scale,
    plant_peaks,
    quantize_rows,
    result_dtypes,
    wrong_quantization,
)
from ._rows import RANK, SHAPES, leading
from ._storage import FLOAT32_UNIT, storage_of

# `hidden` is the result's width: x is twice as wide.
op = Op(
    "activation_quantize",
    family="low_precision",
    shapes=SHAPES,
    params={"kind": ACTIVATIONS, "to": FORMAT, "rank": RANK},
    outputs=("codes", "scale"),
    output_dtypes=result_dtypes,
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
    scratch=lambda case: math.prod(leading(case)) * case.hidden,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def shape_halves(values: Tensor, stream: Stream) -> Tensor:
        gate, up = values.chunk(2, -1)
        if case.kind != "relu":
            # A row of gates far below zero would have a scale too small for float32 to invert.
            gate[..., -1] = gate[..., -1].where(gate.amax(-1) > -4, -gate[..., -1])
        # The gate alone meets the profile's extremes, so that the products stay in range.
        up = up / (case.profile.peak() * min(1.0, case.profile.magnitude()))
        return torch.cat([plant_peaks(gate), plant_peaks(up, -1.0)], -1)

    return {
        "x": Data((*leading(case), 2 * case.hidden), edit=shape_halves),
        "kind": case.kind,
        "to": getattr(torch, case.to),
    }


@op.reference
def activation_quantize(x: Tensor, kind: str, to: torch.dtype) -> tuple[Tensor, Tensor]:
    gate, up = x.chunk(2, -1)
    return quantize_rows(activate_gated(gate, up, kind), to)


def _product_and_slack(x: Tensor, kind: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    unit, underflow = storage_of(dtype)
    gate, up = x.chunk(2, -1)
    product = activate(gate, kind) * up
    # The gate's factor is good to some units of 1, not of itself. A GELU may also store its erf or tanh.
    of_factor = {"relu": 0, "silu": 32 * FLOAT32_UNIT}.get(kind, 32 * FLOAT32_UNIT + 1.5 * unit)
    stored = product.abs() * ((1 if kind == "relu" else 4) * unit + 16 * FLOAT32_UNIT)
    underflown = (product != 0) * (underflow * (1 + up.abs() * (1 + gate.abs())))
    return product, stored + underflown + of_factor * (gate * up).abs()


@op.judge(instead_of=["codes"])
def codes_follow_the_scale(
    outputs: Mapping[str, Tensor], x: Tensor, kind: str, to: torch.dtype, dtypes: Mapping[str, torch.dtype]
) -> str | None:
    return wrong_quantization(outputs, *_product_and_slack(x, kind, dtypes["x"]), to)


@op.judged
def definite_scales(
    x: Tensor, kind: str, to: torch.dtype, dtypes: Mapping[str, torch.dtype]
) -> dict[str, Tensor]:
    return {"scale": has_definite_scale(*_product_and_slack(x, kind, dtypes["x"]))}
