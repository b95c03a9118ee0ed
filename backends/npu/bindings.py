"""torch_npu's fused ops, for `kconform watch`."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, binding

Arguments = dict[str, Any]


def _op(name: str) -> tuple[str, str]:
    """Through the first, its gradients are judged too."""
    return f"torch_npu.{name}", f"npu::{name}"


def _require_last(x: Tensor, dim: int) -> None:
    if dim not in (-1, x.dim() - 1):
        raise Unsupported("the op works along the last axis only")


@binding("rms_norm", *_op("npu_rms_norm"))
def rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> Arguments:
    _require_last(self, -gamma.dim())
    return {"x": self, "weight": gamma, "eps": epsilon}


@binding("add_rms_norm", *_op("npu_add_rms_norm"))
def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> Generator[Arguments, tuple[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
    _require_last(x1, -gamma.dim())
    y, _, total = yield {"x": x1, "residual": x2, "weight": gamma, "eps": epsilon}
    return y, total


@binding("activation", *_op("npu_swiglu"))
def swiglu(self: Tensor, dim: int = -1) -> Arguments:
    _require_last(self, dim)
    return {"x": self, "kind": "silu", "gated": True}


@binding("activation", *_op("npu_geglu"))
def geglu(self: Tensor, dim: int = -1, approximate: int = 1, activate_left: bool = False) -> Arguments:
    _require_last(self, dim)
    x = self if activate_left else self.roll(self.shape[-1] // 2, -1)
    return {"x": x, "kind": "gelu_tanh" if approximate else "gelu", "gated": True}


@binding("activation", *_op("npu_gelu"))
def gelu(self: Tensor, *, approximate: str = "none") -> Arguments:
    return {"x": self, "kind": "gelu_tanh" if approximate == "tanh" else "gelu"}


@binding("rope", *_op("npu_rotary_mul"))
def rope(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Generator[Arguments, Tensor, Tensor]:
    """The tables are full width, and broadcast in any way. So each row counts as a token with one head."""
    interleaved = rotary_mode == "interleave"
    tables = [each.expand_as(self).reshape(1, -1, self.shape[-1]) for each in (r1, r2)]
    cos, sin = ((each[..., ::2], each[..., 1::2]) if interleaved else each.chunk(2, -1) for each in tables)
    if rotate is not None or not (torch.equal(*cos) and torch.equal(*sin)):
        raise Unsupported("rope turns both channels of a pair by one angle")
    shape = (1, -1, 1, self.shape[-1])
    y = yield {
        "x": self.reshape(shape),
        "cos": cos[0].detach(),
        "sin": sin[0].detach(),
        "interleaved": interleaved,
    }
    return y.reshape(shape)


@binding("moe_topk", *_op("npu_moe_gating_top_k_softmax"))
def moe_topk(x: Tensor, finished: Tensor | None = None, k: int = 1) -> Arguments:
    if finished is not None or x.dim() != 2:
        raise Unsupported("moe_topk takes a matrix, and no finished rows")
    return {"logits": x, "k": k}
