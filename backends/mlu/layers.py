"""Feed-forward, products, activations, norms and rotary."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import assume, conversion

from .._shared.layouts import dense, sliced
from .._shared.vendor_library import require
from .library import FLOATS, FORK, TMO, backend, find, find_in, given, is_recent, require_listed_dtype


@backend.kernel("ffn", dtypes=FLOATS, backward=False, calls="ffn")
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


@backend.kernel("linear", dtypes=FLOATS, backward=False, calls="matmul")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if x.dtype == torch.float32:
        assume("matmul obeys torch's TF32 switches")
    out = find("matmul")(x.flatten(0, -2).contiguous(), weight.contiguous(), dense(bias))
    return out.reshape(*x.shape[:-1], len(weight))


@backend.kernel("batched_matmul", dtypes=FLOATS, backward=False, calls="batch_matmul")
def batched_matmul(a: Tensor, b: Tensor) -> Any:
    batch_matmul = find("batch_matmul")
    if a.dtype == torch.float32:
        assume("batch_matmul obeys torch's TF32 switches")
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])

    @conversion()
    def stacked(matrices: Tensor) -> Tensor:
        # The kernel broadcasts a batch of one, and no other.
        own = (1,) * len(batch) if math.prod(matrices.shape[:-2]) == 1 else batch
        return matrices.expand(*own, -1, -1).reshape(math.prod(own), *matrices.shape[-2:]).contiguous()

    # b goes as a weight does, with the inner axis last.
    out = batch_matmul(stacked(torch.atleast_2d(a)), stacked(b.mT if b.dim() > 1 else b[None]))
    return out.reshape((*batch, *a.shape[-2:-1], *b.shape[1:][-1:]))


def activation_mode(kind: str, limit: float | None = None) -> tuple[str, dict[str, Any]]:
    """The mode and the keywords for `active` and `moe_active`."""
    require(kind != "relu", "active has no relu")
    require(limit is None or limit in range(1, 256), "swiglu_limit is a whole number below 256")
    if kind == "gelu" and not is_recent():
        assume("active's gelu is the erf form")
    form = "tanh" if kind == "gelu_tanh" else None
    return kind.removesuffix("_tanh"), given(gelu_approximate=form, swiglu_limit=limit and int(limit))


def activate(x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float, **path: bool) -> Any:
    active = find("active" if limit is None else "moe_active")
    mode, options = activation_mode(kind, limit)
    if alpha != 1:
        require(limit is None, "active has no limit, and moe_active no alpha")
        mode, options = "swish", {"active_coef": alpha}
    return active(x.contiguous(), mode, gated, **options, **path)


@backend.kernel("activation", dtypes=FLOATS, backward=False, calls="active or moe_active")
def activation(x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float) -> Any:
    return activate(x, kind, gated, limit, alpha)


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


@backend.kernel("rms_norm", dtypes=FLOATS, backward=False, calls="fused_rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return _norm("fused_rms_norm", x, None, weight, None, eps)[0]


@backend.kernel("add_rms_norm", dtypes=FLOATS, backward=False, calls="fused_rms_norm")
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, ...]:
    return tuple(_norm("fused_rms_norm", x, residual, weight, None, eps))


@backend.kernel("layer_norm", dtypes=FLOATS, backward=False, calls="fused_layer_norm")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return _norm("fused_layer_norm", x, None, weight, bias, eps)[0]


@conversion()
def full_width(table: Tensor, interleaved: bool) -> Tensor:
    """The vendor's tables have an entry for each channel of a pair."""
    return torch.stack([table, table], dim=-1 if interleaved else -2).flatten(-2).contiguous()


@backend.kernel("rope", dtypes=FLOATS, backward=False, overwrites=["x"], calls="apply_rotary")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    rotate = find("apply_rotary", "rotary_embedding")
    require_listed_dtype(x, "apply_rotary")
    require(cos.dtype == x.dtype, "apply_rotary takes tables only in the input's dtype")
    require(x.shape[-1] <= 256, "apply_rotary takes head sizes up to 256")
    require(len(x) <= 10240, "apply_rotary takes batches of up to 10,240")
    per_row = len(cos) != 1  # the vendor's `dynamic_ntk`
    tables = (full_width(each if per_row else each[0], interleaved) for each in (sin, cos))
    turned = sliced(x)
    rotate(turned, *tables, None, None, interleaved, False, per_row, x.shape[1])
    return turned
