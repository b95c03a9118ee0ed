"""Feed-forward, products, activations, norms, rotary and routing."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.layouts import dense, sliced
from .._shared.vendor_library import require
from .library import FLOATS, FORK, TMO, backend, find, find_in, int32, is_recent, require_listed_dtype


@backend.kernel("ffn", dtypes=FLOATS, backward=False)
def ffn(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
) -> Any:
    fused = find_in([FORK, TMO], "ffn")
    require(activation != "gelu_tanh", "ffn takes relu, silu and one form of gelu")
    if activation == "gelu":
        assume("ffn's gelu is the erf form")
    if x.dtype == torch.float32:
        assume("ffn takes float32, which its manual does not list")
    operands = (x, up_weight, up_bias, down_weight, down_bias, gate_weight, gate_bias)
    return fused(*map(dense, operands), activation)


@backend.kernel("linear", dtypes=FLOATS, backward=False)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if x.dtype == torch.float32:
        assume("matmul obeys torch's TF32 switches")
    out = find("matmul")(x.flatten(0, -2).contiguous(), weight.contiguous(), dense(bias))
    return out.reshape(*x.shape[:-1], len(weight))


@backend.kernel("grouped_linear", dtypes=FLOATS, backward=False)
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Any:
    group_gemm = find("group_gemm")
    return group_gemm(x.contiguous(), weight.contiguous(), int32(group_sizes), None, None, None, None, len(x))


@backend.kernel("activation", dtypes=FLOATS, backward=False)
def activation(x: Tensor, kind: str, gated: bool = False) -> Any:
    active = find("active")
    require(kind != "relu", "active has no relu")
    mode = kind.removesuffix("_tanh")
    if is_recent():
        form = "tanh" if kind == "gelu_tanh" else "none"
        return active(x.contiguous(), mode, gated, high_precision=True, gelu_approximate=form)
    require(kind != "gelu_tanh", f"active has the tanh form of gelu in {TMO} 1.12 and later")
    assume("active is accurate to its dtype, though this release has no high_precision switch")
    if kind == "gelu":
        assume("active's gelu is the erf form")
    return active(x.contiguous(), mode, gated)


def _norm(
    name: str, x: Tensor, residual: Tensor | None, gamma: Tensor, beta: Tensor | None, eps: float
) -> list[Tensor]:
    """The norm, then the sum if there is a residual."""
    norm = find(name)
    require_listed_dtype(x, name)

    def batched(tensor: Tensor) -> Tensor:
        return sliced(tensor.unsqueeze(0) if tensor.dim() == 2 else tensor.flatten(0, -3))

    addend = None if residual is None else batched(residual)
    # The fifth argument, `bias`, is added before the norm. The shift after it is `beta`.
    result = norm(batched(x), addend, gamma.contiguous(), dense(beta), None, eps, residual is not None)
    outputs = [result] if isinstance(result, Tensor) else result
    return [each.reshape(x.shape) for each in outputs if each is not None]


@backend.kernel("rms_norm", dtypes=FLOATS, backward=False)
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return _norm("fused_rms_norm", x, None, weight, None, eps)[0]


@backend.kernel("add_rms_norm", dtypes=FLOATS, backward=False)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, ...]:
    return tuple(_norm("fused_rms_norm", x, residual, weight, None, eps))


@backend.kernel("layer_norm", dtypes=FLOATS, backward=False)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return _norm("fused_layer_norm", x, None, weight, bias, eps)[0]


@backend.kernel("rope", dtypes=FLOATS, backward=False, overwrites=["x"])
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    rotate = find("apply_rotary", "rotary_embedding")
    require_listed_dtype(x, "apply_rotary")
    require(cos.dtype == x.dtype, "apply_rotary takes tables only in the input's dtype")
    require(x.shape[-1] <= 256, "apply_rotary takes head sizes up to 256")
    require(len(x) <= 10240, "apply_rotary takes batches of up to 10,240")
    per_row = len(cos) != 1  # the vendor's `dynamic_ntk`

    def full_width(table: Tensor) -> Tensor:
        doubled = torch.stack([table, table], dim=-1 if interleaved else -2).flatten(-2).contiguous()
        return doubled if per_row else doubled[0]

    turned = sliced(x)
    rotate(turned, full_width(sin), full_width(cos), None, None, interleaved, False, per_row, x.shape[1])
    return turned


@backend.kernel("moe_topk", dtypes=FLOATS)
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    weights, ids = find("moe_softmax_topk")(logits.contiguous(), k, normalize=renormalize)
    return weights, ids
