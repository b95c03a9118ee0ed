"""Rotary embedding, feed-forward layers, norms, softmax and the loss."""

from __future__ import annotations

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, called

from .._shared.ascend.chips import OLDER, Family, family, function
from .._shared.ascend.ffn import ffn_adapter
from .._shared.ascend.rotary import rotate
from .._shared.vendor_library import require


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    if interleaved:
        kernel = partial(function("npu_rotary_mul", needs="rotary_mode"), rotary_mode="interleave")
    else:
        kernel = function("npu_rotary_mul")
    return rotate(kernel, x, cos, sin, interleaved)


ffn = ffn_adapter(lambda: function("npu_ffn"))


def activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    y: Tensor
    if kind in ("gelu", "gelu_tanh"):  # F.gelu would take the tanh form for both
        tanh = kind == "gelu_tanh"
        if gated:
            y = function("npu_geglu", needs="activate_left")(x, -1, int(tanh), activate_left=True)[0]
        else:
            y = function("npu_gelu")(x, approximate="tanh" if tanh else "none")
    elif gated:
        require(kind == "silu", f"torch_npu has no gated {kind}")
        kernel = function("npu_swiglu")
        require(x.numel(), "npu_swiglu takes no empty tensor")
        y = kernel(x.contiguous(), -1)  # the manual allows nothing else
    else:
        called(f"torch.nn.functional.{kind}")
        y = F.relu(x) if kind == "relu" else F.silu(x)
    return y


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.dtype == torch.float32 and (chip := family()) in OLDER:
        assume(f"{chip.value} multiplies in float32, though torch_npu lets it drop to float16")
    return F.linear(x, weight, bias)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    kernel = function("npu_rms_norm")
    if family() is Family.P310:
        require(x.shape[-1] * x.element_size() >= 32, "npu_rms_norm needs rows of 32 bytes on the 310P")
    y: Tensor = kernel(x, weight, eps)[0]
    return y


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    kernel = function("npu_add_rms_norm")
    require(x.numel(), "npu_add_rms_norm takes no empty tensor")
    y, _, total = kernel(x, residual, weight, eps)
    return y, total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    if mask is None and scale == 1:
        called("torch.softmax")
        return torch.softmax(x, dim=-1)
    kernel = function("npu_scaled_masked_softmax")
    rows, width = x.shape[:-1].numel(), x.shape[-1]
    require(
        rows and rows % 32 == 0 and width % 32 == 0 and width <= 4096,
        "npu_scaled_masked_softmax needs rows in multiples of 32, and a width that 32 divides, up to 4096",
    )
    if mask is None:
        hidden = x.new_zeros(x.shape, dtype=torch.bool)
    else:
        hidden = (~mask).expand(x.shape)
        if (x.detach().cpu().float() * scale).masked_fill(hidden.cpu(), -torch.inf).amax(-1).min() < -9900:
            assume("a hidden entry counts for nothing, though CANN's source only sets its score to -10000")
    height = x.shape[-2] if x.shape[-2] % 32 == 0 and x.shape[-2] <= 4096 else 32
    shape = (1, -1, height, width)
    y: Tensor = kernel(x.reshape(shape), hidden.reshape(shape), scale)
    return y.reshape(x.shape)


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    kernel = function("npu_cross_entropy_loss")
    rows, classes = logits.shape
    require(0 < rows <= 200000, "npu_cross_entropy_loss takes 1 to 200000 rows")
    require(
        ignore_index < classes, "npu_cross_entropy_loss needs an ignore_index below the number of classes"
    )
    require(label_smoothing < 1, "npu_cross_entropy_loss needs label smoothing below 1")
    require(
        not (label_smoothing and logits.requires_grad),
        "npu_cross_entropy_loss has no gradient with label smoothing",
    )
    if (target.cpu() < 0).any():
        assume("a negative ignore_index counts, as in CANN's source; the manual says that it does not")
    loss: Tensor = kernel(
        logits, target, reduction="none", ignore_index=ignore_index, label_smoothing=label_smoothing
    )[0]
    return loss
