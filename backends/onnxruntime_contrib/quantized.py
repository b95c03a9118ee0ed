"""The product with quantised weights."""

from __future__ import annotations

from torch import Tensor
from torch.nn.functional import pad

from .._shared.block_scales import packed_nibbles
from .._shared.onnx_operator import MICROSOFT, run
from .._shared.vendor_library import require
from ..onnxruntime.base import DTYPES
from .base import backend


@backend.kernel("weight_only_linear", dtypes=DTYPES, backward=False)
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    require(format != "mxfp4", "MatMulNBits has integer weights only")
    require(group_size in (16, 32, 64, 128, 256), "MatMulNBits takes groups of 16, 32, 64, 128 or 256")
    if zeros is not None and format == "int4":
        zeros = packed_nibbles(pad(zeros, (0, zeros.shape[1] % 2)))
    y = x.new_full((len(x), len(weight)), float("nan"))
    run(
        "MatMulNBits",
        [x, weight.reshape(*scales.shape, -1), scales, zeros, None, bias],
        [y],
        MICROSOFT,
        # As in an exported model. Only then are the weights packed for the quantised kernels.
        constants=(1, 2, 3),
        K=x.shape[1],
        N=len(weight),
        bits=4 if format == "int4" else 8,
        block_size=group_size,
    )
    return y
