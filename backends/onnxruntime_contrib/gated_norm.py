"""The gated norm that follows a recurrent layer."""

from __future__ import annotations

from torch import Tensor

from .._shared.onnx_operator import MICROSOFT, like, run
from ..onnxruntime.base import DTYPES
from .base import backend


# It gates after the norm only, and its groups all share one weight.
@backend.kernel("gated_rms_norm", dtypes=DTYPES, backward=False)
def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
    y = like(x)
    run("GatedRMSNorm", [x, weight, gate], [y], MICROSOFT, epsilon=float(eps))
    return y
