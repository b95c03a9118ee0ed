"""The ops for which MindSpeed has bindings of its own. For norms and activations it calls torch_npu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torch import Tensor

from .._shared.ascend.chips import require_chip
from .._shared.ascend.ffn import ffn_adapter
from .._shared.ascend.grouped_matmul import grouped_operands
from .._shared.ascend.rotary import rotate
from .._shared.vendor_library import require

ROPE = "mindspeed.ops.npu_rotary_position_embedding.npu_rotary_position_embedding"
FFN = "mindspeed.ops.ffn.npu_ffn"
GMM = "mindspeed.ops.gmm.npu_gmm"


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    from mindspeed.ops.npu_rotary_position_embedding import npu_rotary_position_embedding

    require_chip("npu_rotary_position_embedding")
    kernel = partial(npu_rotary_position_embedding, mode=int(interleaved))
    # The kernel takes one dtype, and this binding, unlike torch_npu's, does not cast the tables.
    return rotate(kernel, x, cos.to(x.dtype), sin.to(x.dtype), interleaved)


def _npu_ffn() -> Callable[..., Tensor]:
    from mindspeed.ops.ffn import npu_ffn

    require_chip("npu_ffn")
    kernel: Callable[..., Tensor] = npu_ffn
    return kernel


ffn = ffn_adapter(_npu_ffn)


def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    from mindspeed.ops.gmm import npu_gmm

    require_chip("npu_gmm")
    require(len(weight) > 1, "npu_gmm needs at least two groups")
    x, weight, ends = grouped_operands(x, weight, group_sizes)
    y: Tensor = npu_gmm(x, weight, group_list=ends, group_type=0)
    return y
