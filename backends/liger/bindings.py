"""Liger's autograd functions, for `kconform watch`. Its modules and its model patches call these."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, binding

Arguments = dict[str, Any]


def _functions(module: str, *names: str) -> list[str]:
    return [f"liger_kernel.ops.{module}.Liger{name}Function.apply" for name in names]


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


@binding("rms_norm", *_functions("rms_norm", "RMSNorm"))
def rms_norm(
    x: Tensor, weight: Tensor | None, eps: float, offset: float = 0.0, *_: object
) -> Generator[Arguments, Tensor, Tensor]:
    if weight is None:
        weight, offset = x.new_ones(x.shape[-1]), 0.0
    return _rows((yield {"x": _rows(x), "weight": weight, "eps": eps, "weight_offset": offset}))


@binding("add_rms_norm", *_functions("fused_add_rms_norm", "FusedAddRMSNorm"))
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, offset: float = 0.0, *_: object
) -> Arguments:
    return {"x": x, "residual": residual, "weight": weight, "eps": eps, "weight_offset": offset}


@binding("layer_norm", *_functions("layer_norm", "LayerNorm"))
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Arguments:
    return {"x": x, "weight": weight, "bias": bias, "eps": eps}


@binding("activation", *_functions("swiglu", "SiLUMul"))
def swiglu(gate: Tensor, up: Tensor, *multipliers: float) -> Generator[Arguments, Tensor, Tensor]:
    if any(each != 1 for each in multipliers):
        raise Unsupported("its multipliers have no op")
    return _rows((yield {"x": _rows(torch.cat([gate, up], -1)), "kind": "silu", "gated": True}))


@binding("activation", *_functions("swiglu", "FusedGateUpSiLUMul"))
def joined_swiglu(x: Tensor, *_: object) -> Arguments:
    return {"x": x, "kind": "silu", "gated": True}


@binding("activation", *_functions("geglu", "GELUMul"))
def geglu(gate: Tensor, up: Tensor) -> Generator[Arguments, Tensor, Tensor]:
    return _rows((yield {"x": _rows(torch.cat([gate, up], -1)), "kind": "gelu_tanh", "gated": True}))


@binding("activation", *_functions("relu_squared", "ReLUSquared"))
def relu_squared(x: Tensor) -> Arguments:
    return {"x": x, "kind": "relu", "squared": True}


@binding("softmax", *_functions("softmax", "Softmax"))
def softmax(x: Tensor) -> Arguments:
    return {"x": x}


@binding("rope", *_functions("rope", "Rope"))
def rope(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: object = None,
    unsqueeze_dim: int = 1,
    rotary_dim: int | None = None,
) -> Generator[list[Arguments], tuple[Tensor, Tensor], list[Tensor]]:
    pairs = (rotary_dim or min(cos.shape[-1], q.shape[-1])) // 2
    cos, sin = (each.reshape(-1, q.shape[2], each.shape[-1])[..., :pairs] for each in (cos, sin))
    turned = yield [{"x": each.transpose(1, 2), "cos": cos, "sin": sin} for each in (q, k)]
    return [each.transpose(1, 2) for each in turned]


@binding("aten::cross_entropy_loss", *_functions("cross_entropy", "CrossEntropy"))
def cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int = -100,
    lse_square_scale: float = 0.0,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    softcap: float | None = None,
    *_: object,
) -> Arguments:
    if lse_square_scale or softcap is not None:
        raise Unsupported("its z-loss and its softcap have no op")
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
    mode = ("none", "mean", "sum").index(reduction)
    return {"self": logits, "target": target, "weight": weight, "reduction": mode, **options}


@binding("linear_cross_entropy", *_functions("fused_linear_cross_entropy", "FusedLinearCrossEntropy"))
def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    lse_square_scale: float = 0.0,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    softcap: float | None = None,
    return_z_loss: bool = False,
    accum_dtype: object = None,
    use_token_scaling: bool = False,
    *_: object,
) -> Arguments:
    extras = (
        bias is not None,
        class_weight is not None,
        lse_square_scale,
        label_smoothing,
        use_token_scaling,
    )
    if any(extras) or reduction != "mean":
        raise Unsupported("linear_cross_entropy is the plain mean loss only")
    return {"x": x, "weight": weight, "target": target, "ignore_index": ignore_index, "softcap": softcap}
