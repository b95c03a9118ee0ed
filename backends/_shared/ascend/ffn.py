"""The conventions of CANN's FFN, which torch_npu and MindSpeed both offer as npu_ffn."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from kconform import assume

from ..vendor_library import require

# Our activation to npu_ffn's plain and gated ones. It has a single GELU.
FFN_ACTIVATIONS = {
    "relu": ("relu", "reglu"),
    "silu": ("silu", "swiglu"),
    "gelu": ("gelu", "geglu"),
    "gelu_tanh": ("gelu", "geglu"),
}


def ffn_adapter(find_kernel: Callable[[], Callable[..., Tensor]]) -> Callable[..., Tensor]:
    def ffn(
        x: Tensor,
        up_weight: Tensor,
        down_weight: Tensor,
        activation: str,
        gate_weight: Tensor | None = None,
        up_bias: Tensor | None = None,
        gate_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
    ) -> Tensor:
        kernel = find_kernel()
        gated = gate_weight is not None
        require(max(up_weight.shape) < 65536, "npu_ffn needs widths below 65536")
        require(not gated or x.dtype == torch.float16, "npu_ffn has gated activations in float16 only")
        if activation == "gelu":
            assume("npu_ffn's gelu is the erf form, though CANN's source has the tanh form, 5e-4 away")
        if gate_weight is not None:
            assume("gated npu_ffn activates the second half of x·weight1, as CANN's source does")
            up_weight = torch.cat([gate_weight, up_weight])
            if up_bias is not None or gate_bias is not None:
                zeros = x.new_zeros(len(gate_weight))
                up_bias = torch.cat([zeros if each is None else each for each in (gate_bias, up_bias)])
        # The kernel makes its other operands contiguous itself, but not the biases.
        bias_dtype = torch.float16 if x.dtype == torch.float16 else torch.float32
        bias1, bias2 = (None if b is None else b.to(bias_dtype).contiguous() for b in (up_bias, down_bias))
        return kernel(
            x,
            up_weight.t(),
            down_weight.t(),
            FFN_ACTIVATIONS[activation][gated],
            bias1=bias1,
            bias2=bias2,
            inner_precise=int(gated),  # 0 is float32 inside, but the gated forms need 1, float16 inside
        )

    return ffn
