"""Norms, gated activations and the rotary embedding."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import called

from .._shared.layouts import aligned, fresh, unit_last_stride
from .._shared.vendor_library import refusals, require
from .base import kernel

_GATED = {"silu": "silu_and_mul", "gelu": "gelu_and_mul", "gelu_tanh": "gelu_tanh_and_mul"}


def _function(name: str) -> Any:
    import flashinfer

    called(f"flashinfer.{name}")
    return getattr(flashinfer, name)


def _rows(x: Tensor) -> Tensor:
    """The norms take any distance between rows, if each row starts on a 16-byte boundary."""
    rows = x.flatten(0, -2)
    ready = rows.stride(1) == 1 and rows.stride(0) * rows.element_size() % 16 == rows.data_ptr() % 16 == 0
    return rows if ready else fresh(rows)


def _norm(name: str, weight_offset: float) -> Any:
    require(weight_offset in (0, 1), "the norms can add only 1 to their weight")
    return _function(f"gemma_{name}" if weight_offset else name)


@kernel("rms_norm", "rmsnorm or gemma_rmsnorm")
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Any:
    return _norm("rmsnorm", weight_offset)(_rows(x), aligned(weight), eps).reshape(x.shape)


@kernel("add_rms_norm", "fused_add_rmsnorm or gemma_fused_add_rmsnorm", overwrites=["x", "residual"])
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0
) -> tuple[Tensor, Tensor]:
    y, total = _rows(x), _rows(residual)
    _norm("fused_add_rmsnorm", weight_offset)(y, total, aligned(weight), eps)
    return y.reshape(x.shape), total.reshape(x.shape)


@kernel("layer_norm", "layernorm", ("bfloat16",))
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return _function("layernorm")(_rows(x), aligned(weight.float()), aligned(bias.float()), eps).reshape(
        x.shape
    )


@kernel("activation", "silu_and_mul, gelu_and_mul or gelu_tanh_and_mul")
def activation(x: Tensor, kind: str, gated: bool = False) -> Any:
    require(gated and kind in _GATED, "FlashInfer's activations are gated silu and gelu")
    with refusals("must be multiple of 16 bytes"):  # before 0.7
        return _function(_GATED[kind])(x.contiguous())


@kernel("rope", "apply_rope_with_cos_sin_cache")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Any:
    tokens = unit_last_stride(x.flatten(0, 1))
    # There is one table for the whole batch, so each row's own table becomes a stretch of it.
    table = fresh(torch.cat([cos, sin], -1).flatten(0, 1).float())
    positions = torch.arange(len(tokens), device=x.device) % max(len(table), 1)
    turn = _function("apply_rope_with_cos_sin_cache")
    y, _ = turn(positions, tokens, tokens[:, :1], x.shape[-1], table, is_neox=not interleaved)
    return y.reshape(x.shape)
