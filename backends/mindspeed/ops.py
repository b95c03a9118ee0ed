"""The ops for which MindSpeed has bindings of its own. For norms and activations it calls torch_npu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from kconform import conversion

from .._shared.ascend.chips import require_chip
from .._shared.ascend.ffn import ffn_adapter
from .._shared.ascend.grouped_matmul import grouped_operands, grouped_scales
from .._shared.ascend.rotary import rotate
from .._shared.ascend.token_order import permute_tokens, unpermute_tokens
from .._shared.layouts import fresh
from .._shared.vendor_library import require

ROPE = "mindspeed.ops.npu_rotary_position_embedding.npu_rotary_position_embedding"
FFN = "mindspeed.ops.ffn.npu_ffn"
GMM = "mindspeed.ops.gmm.npu_gmm"
QUANT_GMM = "mindspeed.ops.quant_gmm.npu_quant_gmm"
PERMUTE = "mindspeed.ops.npu_moe_token_permute.npu_moe_token_permute"
UNPERMUTE = "mindspeed.ops.npu_moe_token_unpermute.npu_moe_token_unpermute"
MERGE = "mindspeed.ops.npu_ring_attention_update.npu_ring_attention_update"
ADAMW = "mindspeed.ops.npu_apply_fused_adamw_v2.npu_apply_fused_adamw_v2"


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
    trains = x.requires_grad or weight.requires_grad
    # CANN refuses transposed rows, and sums over rows only if they are exactly transposed. The backward
    # gives it the gradient as rows, and gets the second right only for a dense weight.
    x, weight, ends = grouped_operands(x, fresh(weight) if trains else weight, group_sizes)
    y: Tensor = npu_gmm(x, weight, group_list=ends, group_type=0)
    if y.requires_grad:
        y.register_hook(fresh)
    return y


def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    from mindspeed.ops.quant_gmm import npu_quant_gmm

    require_chip("npu_quant_gmm")
    require(x.dtype == torch.int8, "npu_quant_gmm takes int8 codes only")
    x, weight, ends = grouped_operands(x, weight, group_sizes)
    scale = grouped_scales(weight_scale, out_dtype)
    y: Tensor = npu_quant_gmm(
        x, weight, scale, per_token_scale=x_scale, group_list=ends, output_dtype=out_dtype
    )
    return y


def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    from mindspeed.ops.npu_moe_token_permute import npu_moe_token_permute

    require_chip("npu_moe_token_permute")
    return permute_tokens(npu_moe_token_permute, x, ids, experts)


def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    from mindspeed.ops.npu_moe_token_unpermute import npu_moe_token_unpermute

    require_chip("npu_moe_token_unpermute")
    return unpermute_tokens(npu_moe_token_unpermute, rows, index, weights)


def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel keeps an lse as a maximum and a sum, [B,H,S,8] each. Ours is a maximum with a sum of 1."""
    from mindspeed.ops.npu_ring_attention_update import npu_ring_attention_update

    require_chip("npu_ring_attention_update")
    require(out_a.numel(), "npu_ring_attention_update takes no empty tensor")
    parts, hidden = [], torch.finfo(torch.float32).min  # fusion attention's maximum where it sees no key
    for out, lse in ((out_a, lse_a), (out_b, lse_b)):
        peak = lse.masked_fill(lse.isinf(), hidden).t()[None, ..., None].repeat(1, 1, 1, 8)
        parts += [out.flatten(1).unsqueeze(1).contiguous(), peak, torch.ones_like(peak)]
    out, peak, total = npu_ring_attention_update(*parts)
    with conversion():
        lse = (peak[0, ..., 0] + total[0, ..., 0].log()).t()
    return out.view(out_a.shape), lse.masked_fill(lse == hidden, -torch.inf)


def adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The moments have the parameter's dtype. So 16 bits get a master copy, as in Megatron's optimizer."""
    from mindspeed.ops.npu_apply_fused_adamw_v2 import npu_apply_fused_adamw_v2

    require_chip("npu_apply_fused_adamw_v2")
    master, steps = param.float(), torch.full((1,), step, device=param.device)
    scalars = {"lr": lr, "beta1": beta1, "beta2": beta2, "weight_decay": weight_decay, "eps": eps}
    npu_apply_fused_adamw_v2(master, grad, exp_avg, exp_avg_sq, None, steps, **scalars)
    return param.copy_(master), exp_avg, exp_avg_sq
