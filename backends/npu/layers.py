"""Rotary embedding, feed-forward layers, norms and softmax."""

from __future__ import annotations

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, called, conversion

from .._shared.ascend.chips import NEWER, OLDER, Family, family, function
from .._shared.ascend.ffn import ffn_adapter
from .._shared.ascend.forward_only import forward_only
from .._shared.ascend.graphs import require_no_capture
from .._shared.ascend.rotary import rotate
from .._shared.vendor_library import require


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    if interleaved:
        kernel = partial(function("npu_rotary_mul", needs="rotary_mode"), rotary_mode="interleave")
    else:
        kernel = function("npu_rotary_mul")
    return rotate(kernel, x, cos, sin, interleaved)


def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel writes k and v to a paged cache. So it gets one of its own, with the tokens in order."""
    kernel = function("npu_qkv_rms_norm_rope_cache")
    tokens, size, block = len(qkv), len(q_weight), 128
    require(size == 128 == 2 * cos.shape[1], "npu_qkv_rms_norm_rope_cache turns whole heads of 128 channels")
    require(cos.dtype == qkv.dtype, "npu_qkv_rms_norm_rope_cache takes tables of the operands' dtype")
    require(tokens, "npu_qkv_rms_norm_rope_cache takes no empty tensor")
    q = qkv.new_empty(tokens, heads * size)
    caches = [qkv.new_empty(-(-tokens // block), kv_heads * size // 16, block, 16) for _ in "kv"]
    operands = qkv, q_weight, k_weight, cos.repeat(1, 2), sin.repeat(1, 2)
    kernel(
        *(each.contiguous() for each in operands),
        torch.arange(tokens, device=qkv.device),
        q,
        *caches,
        [1, tokens, heads + 2 * kv_heads, size],
        [heads, kv_heads, kv_heads],
        epsilon=eps,
        cache_mode="PA_NZ",
    )
    k, v = (each.transpose(1, 2).reshape(-1, kv_heads, size)[:tokens] for each in caches)
    return q.view(tokens, heads, size), k, v


ffn = ffn_adapter(lambda: function("npu_ffn"))


def activation(
    x: Tensor,
    kind: str,
    gated: bool = False,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
) -> Tensor:
    y: Tensor
    if (limit, alpha, offset) != (None, 1, 0):
        limit = torch.finfo(torch.float32).max if limit is None else limit
        options = {"alpha": alpha, "limit": limit, "bias": offset, "interleaved": False}
        clipped = partial(function("npu_clipped_swiglu"), **options)
        y = forward_only("npu_clipped_swiglu", clipped, x.contiguous())
    elif kind in ("gelu", "gelu_tanh"):  # F.gelu would take the tanh form for both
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


def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    if weight_offset:
        gemma = function("npu_gemma_rms_norm")
        require(weight_offset == 1, "npu_gemma_rms_norm adds 1 to the weight, and no other number")
        require(x.numel(), "npu_gemma_rms_norm takes no empty tensor")
        operands = x.contiguous(), weight.contiguous()  # the manual allows nothing else
        return forward_only("npu_gemma_rms_norm", lambda *each: gemma(*each, eps)[0], *operands)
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


def note_low_scores(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> None:
    if mask is None or not x.numel():
        return
    with conversion():
        best = (x.detach().cpu().float() * scale).masked_fill(~mask.cpu(), -torch.inf).amax(-1)
        if best.min() < -9900:
            assume("a hidden entry counts for nothing, though CANN's source only sets its score to -10000")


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
    if family() not in NEWER:  # it takes the aclop path there
        require_no_capture("npu_scaled_masked_softmax")
    hidden = x.new_zeros(x.shape, dtype=torch.bool) if mask is None else (~mask).expand(x.shape)
    height = x.shape[-2] if x.shape[-2] % 32 == 0 and x.shape[-2] <= 4096 else 32
    shape = (1, -1, height, width)
    y: Tensor = kernel(x.reshape(shape), hidden.reshape(shape), scale)
    return y.reshape(x.shape)
