"""torch_mlu_ops' functions, for `kconform watch`. vLLM's wrappers for Cambricon call these."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from torch import Tensor

from kconform import Unsupported, binding

Arguments = dict[str, Any]


def _require_plain(*options: object) -> None:
    if any(each is not None and each is not False for each in options):
        raise Unsupported("it uses an option that the op lacks")


def _first(returned: Any) -> Tensor:
    return returned if isinstance(returned, Tensor) else returned[0]


@binding("add_rms_norm", "torch_mlu_ops.fused_rms_norm")
def rms_norm(
    x: Tensor,
    residual: Tensor | None,
    gamma: Tensor,
    beta: Tensor | None,
    bias: Tensor | None,
    eps: float,
    store_output_before_norm: bool,
    quant_scale: Tensor | None = None,
    out: Tensor | None = None,
    dynamic_quant: bool = False,
    **_: object,
) -> Generator[Arguments, Any, tuple[Tensor, Tensor]]:
    """With no residual, it is the norm of x plus zeros."""
    _require_plain(beta, bias, quant_scale, dynamic_quant)
    if residual is not None and not store_output_before_norm:
        raise Unsupported("add_rms_norm returns the sum too")
    total = x.clone() if residual is None else None
    addend = x.new_zeros(x.shape) if residual is None else residual
    returned = yield {"x": x, "residual": addend, "weight": gamma, "eps": eps}
    return _first(returned).reshape(x.shape), (returned[1] if total is None else total).reshape(x.shape)


@binding("layer_norm", "torch_mlu_ops.fused_layer_norm")
def layer_norm(
    x: Tensor,
    residual: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    bias: Tensor | None,
    eps: float,
    store_output_before_norm: bool,
    quant_scale: Tensor | None = None,
    out: Tensor | None = None,
    dynamic_quant: bool = False,
    **_: object,
) -> Generator[Arguments, Any, Tensor]:
    _require_plain(residual, bias, quant_scale, dynamic_quant)
    return _first((yield {"x": x, "weight": gamma, "bias": beta, "eps": eps})).reshape(x.shape)


@binding("activation", "torch_mlu_ops.active")
def activation(
    input: Tensor,
    act_mode: str,
    is_gated: bool,
    active_coef: float = 1.0,
    high_precision: bool = False,
    gelu_approximate: str = "none",
) -> Arguments:
    _require_plain(act_mode not in ("silu", "gelu"), active_coef != 1)
    kind = "gelu_tanh" if (act_mode, gelu_approximate) == ("gelu", "tanh") else act_mode
    return {"x": input, "kind": kind, "gated": is_gated}


@binding("linear", "torch_mlu_ops.matmul")
def linear(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    c: Tensor | None = None,
    act_mode: str = "none",
    alpha: float = 1.0,
    *_: object,
    trans_a: bool = False,
    trans_b: bool = True,
    a_scale: object = None,
    b_scale: object = None,
    **__: object,
) -> Arguments:
    _require_plain(c, act_mode != "none", alpha != 1, a_scale, b_scale, len(_) > 3)
    return {"x": a.T if trans_a else a, "weight": b if trans_b else b.T, "bias": bias}


@binding("rope", "torch_mlu_ops.apply_rotary")
def rope(
    input: Tensor,
    sin_cache: Tensor,
    cos_cache: Tensor,
    position_ids: Tensor | None,
    cu_seqlens: Tensor | None,
    interleaved: bool,
    discrete: bool,
    dynamic_ntk: bool,
    max_seqlen: int,
    output: Tensor | None = None,
    is_inverse: bool = False,
) -> Generator[Arguments, Any, Tensor]:
    """It takes a position for each token, or a padded batch that starts at position 0."""
    if discrete and position_ids is not None and not dynamic_ntk:
        shape, rows = (1, -1, *input.shape[-2:]), position_ids.flatten().long()
        tables = [each[rows][None] for each in (cos_cache, sin_cache)]
    else:
        _require_plain(position_ids, cu_seqlens)
        shape = tuple(input.shape)
        tables = [each.reshape(-1, *each.shape[-2:])[:, : shape[1]] for each in (cos_cache, sin_cache)]
    _require_plain(is_inverse)
    cos, sin = (each[..., ::2] if interleaved else each.chunk(2, -1)[0] for each in tables)
    yield {"x": input.reshape(shape), "cos": cos, "sin": sin, "interleaved": interleaved}
    return (input if output is None else output).reshape(shape)


@binding("moe_topk", "torch_mlu_ops.moe_softmax_topk")
def moe_topk(
    input: Tensor, topk: int, normalize: bool = False, *more: object, **named: object
) -> Generator[Arguments, Any, tuple[Tensor, Tensor]]:
    _require_plain(bool(more or named))
    weights, ids = yield {"logits": input.flatten(0, -2), "k": topk, "renormalize": normalize}
    return weights.flatten(0, -2), ids.flatten(0, -2)
