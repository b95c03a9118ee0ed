"""Kernels that are less exact than the reduced mode that they declare."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import is_short, misreading, writing, zero_tail
from ..every_op.kernels import CORRECT
from ..quantization.kernels import dequantize
from .kernels import cut_to_tf32, fp8_product, hopper_scaled_linear, with_narrow_factors

catalogue = Catalogue()
in_float32 = partial(catalogue.fault, dtypes=["float32"])
hopper = partial(hopper_scaled_linear, run=128)

for op in ("attention", "ffn", "gated_delta_rule", "linear"):
    in_float32(op, "declares TF32, but its factors are bfloat16", when=is_short, reduced=["tf32"])(
        with_narrow_factors(CORRECT[op], partial(stored, dtype=torch.bfloat16))
    )
in_float32("linear", "declares 13-bit sums, but uses TF32", when=is_short, reduced=["fp8_sums"])(
    with_narrow_factors(CORRECT["linear"], cut_to_tf32)
)
in_float32("rms_norm", "declares TF32, and cuts off what is no product", when=is_short, reduced=["tf32"])(
    misreading(CORRECT["rms_norm"], "x", cut_to_tf32)
)

in_float32("scaled_linear", "13-bit sums that it does not declare", when=is_short)(hopper)
in_float32("scaled_linear", "declares 13-bit sums, and keeps 10 bits", when=is_short, reduced=["fp8_sums"])(
    partial(hopper, bits=10)
)
catalogue.fault("scaled_linear", "declares 13-bit sums, and is 2% too large", reduced=["fp8_sums"])(
    writing(hopper, lambda y: y * 1.02)
)
catalogue.fault(
    "scaled_linear",
    "declares 13-bit sums, and drops the last terms of a long one",
    when=lambda case: case.format != "int8" and case.in_features > 4096 and case.in_features % 16,
    reduced=["fp8_sums"],
)(misreading(hopper, "x", partial(zero_tail, 1, 16)))


@in_float32(
    "scaled_linear",
    "declares 13-bit sums, and uses them on int8",
    when=lambda case: case.format == "int8",
    reduced=["fp8_sums"],
)
def narrow_integer_sums(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    return dequantize(fp8_product(x, weight, 128), **epilogue)
