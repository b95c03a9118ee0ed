"""Per-token quantisation and the scaled product, each in its two generations."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.layouts import dense, dense_rows
from .._shared.vendor_library import require
from .library import FLOATS, backend, find, has, require_float8


@backend.kernel("quantize", dtypes=FLOATS)
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    function = find("scaled_quantize", "per_token_smooth_quantize")
    rows = x.flatten(0, -2)
    if (rows == 0).all(-1).any():
        assume("a row of zeros gives zero codes and a finite scale")
    if has("scaled_quantize"):
        if to != torch.int8:
            require_float8()
        codes, scale = function(dense_rows(rows), quant_type=to, quant_mode="dynamic_per_token")
    else:
        require(to == torch.int8, "per_token_smooth_quantize gives int8 only")
        codes, scale = function(dense(rows), x.new_ones(x.shape[-1], dtype=torch.float32))
    return codes.reshape(x.shape), scale.reshape(x.shape[:-1])


@backend.kernel("scaled_linear", dtypes=FLOATS)
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    function = find("scaled_matmul", "smooth_quant_matmul")
    if x.dtype != torch.int8:
        require(has("scaled_matmul"), "smooth_quant_matmul takes int8 only")
        require_float8()
    a, b, a_scale, b_scale = map(dense, (x, weight, x_scale, weight_scale))
    if has("scaled_matmul"):
        require(out_dtype != torch.float32, "scaled_matmul gives float16 or bfloat16")
        return function(a, b, a_scale, b_scale, out_dtype, dense(bias))
    return function(a, a_scale, b, b_scale, out_dtype, dense(bias))
