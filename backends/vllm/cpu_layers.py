"""Norms, activations, products, experts and the delta rule in vLLM's CPU build."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.layouts import dense, fresh, sliced, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import entry, imported
from . import layers
from .base import on_cpu, row_numbers
from .cpu_attention import CPU_OPS
from .experts import expert_activation
from .recurrent import require_tokens, value_major


def _require_vectors(width: int) -> None:
    require(width % 8 == 0, "a row of vLLM's CPU kernel must be a multiple of 8")


def _require_onednn(x: Tensor) -> None:
    require(imported(f"{CPU_OPS}._supports_onednn"), "this CPU build of vLLM has no oneDNN")
    has_dtype = {
        torch.float16: torch.ops.mkldnn._is_mkldnn_fp16_supported,
        torch.bfloat16: torch.ops.mkldnn._is_mkldnn_bf16_supported,
    }
    require(
        x.dtype not in has_dtype or has_dtype[x.dtype](), "oneDNN has no product in this dtype on this CPU"
    )


@on_cpu("rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """Unlike those for CUDA, the norms read no strides."""
    _require_vectors(len(weight))
    return layers.rms_norm(x.contiguous(), weight, eps)


@on_cpu("add_rms_norm")
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    _require_vectors(len(weight))
    return layers.add_rms_norm(x.contiguous(), residual, weight, eps)


@on_cpu("activation")
def activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    require(kind != "relu", "vLLM's CPU build has no kernel for relu")
    _require_vectors(x.shape[-1] // (2 if gated else 1))
    return layers.activation(x, kind, gated)


@on_cpu("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    _require_onednn(x)
    packed = imported(f"{CPU_OPS}.create_onednn_mm")(fresh(weight).t())
    rows = sliced(x.flatten(0, -2))
    return entry(f"{CPU_OPS}.onednn_mm")(packed, rows, dense(bias)).view(*x.shape[:-1], len(weight))


@on_cpu("scaled_linear")
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    _require_onednn(x)
    require(x.dtype == torch.int8, "vLLM's oneDNN product takes int8")
    codes, scales = fresh(weight).t(), weight_scale.contiguous()
    packed = imported(f"{CPU_OPS}.create_onednn_scaled_mm")(codes, scales, out_dtype, True, False)
    out = x.new_empty(len(x), len(weight), dtype=out_dtype)
    multiply = entry(f"{CPU_OPS}.onednn_scaled_mm")
    return multiply(packed, x.contiguous(), out, x_scale.contiguous(), None, None, dense(bias))


@on_cpu("fused_moe")
def fused_moe(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
) -> Tensor:
    fits = all(size % 32 == 0 for size in down_weight.shape[1:])
    require(fits, "vLLM's CPU experts need widths that are multiples of 32")
    with conversion():
        require((ids >= 0).all(), "vLLM's CPU experts take no id of -1")
    name, first, first_bias = expert_activation(
        activation, (limit, alpha, offset), gate_up_weight, gate_up_bias
    )
    isa = "vec"  # the one that every processor has
    packed = [
        imported(f"{CPU_OPS}.cpu_prepack_moe_weight")(fresh(each), isa) for each in (first, down_weight)
    ]
    out, rows = x.new_empty(x.shape), x if x.stride() == (x.shape[1], 1) else fresh(x)
    entry(f"{CPU_OPS}.cpu_fused_moe")(
        out,
        rows,
        *packed,
        first_bias,
        dense(down_bias),
        weights.contiguous(),
        ids.int().contiguous(),
        name,
        isa,
    )
    return out


@on_cpu("gated_delta_rule")
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
    normalize_qk: bool = False,
) -> tuple[Tensor, Tensor]:
    head_size = q.shape[-1]
    require(q.dtype == torch.bfloat16, "vLLM's CPU delta rule takes bfloat16")
    require(head_size == v.shape[-1] in (64, 128), "vLLM's CPU delta rule takes keys and values of 64 or 128")
    require(math.isclose(scale, head_size**-0.5), "vLLM's CPU delta rule has the scale Dk^-0.5")
    require_tokens(cu_seqlens)
    # Its check names the axes [Dv,Dk], as on a GPU. But it reads them as [Dk,Dv], and so does vLLM's layer.
    pool = fresh(value_major(v, k, cu_seqlens, initial_state).mT)
    y, _ = entry(f"{CPU_OPS}.chunk_gated_delta_rule_cpu")(
        *(unit_last_stride(each)[None] for each in (q, k, v)),
        *(g.contiguous()[None], beta.contiguous()[None], pool),
        output_final_state=True,
        cu_seqlens=cu_seqlens.contiguous(),
        head_first=False,
        use_qk_l2norm_in_kernel=normalize_qk,
        initial_state_indices=row_numbers(pool),
    )
    return y[0], pool
