"""FlashAttention 2: its CUDA attention kernels, and the Triton kernels that ship beside them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable

from ._shared import flash_attention
from ._shared.flash_attention import Window, signed_lse
from ._shared.layouts import unit_last_stride
from ._shared.vendor_library import import_library, refusals, require, takes

backend = Backend(
    "flash_attn",
    "cuda",
    description="FlashAttention 2, with its rotary, norm, SwiGLU and loss kernels",
    libraries=["flash-attn", "triton"],
)

FLOATS = ("float16", "bfloat16", "float32")
NORMS = "flash_attn.ops.triton.layer_norm"
VARLEN = "flash_attn.flash_attn_varlen_func"

longest = flash_attention.Longest()


@backend.setup
def load(session: Session) -> None:
    entry = getattr(import_library("flash_attn"), "flash_attn_func", None)
    if entry is None or not takes(entry, "softcap"):
        raise Unavailable("The installed flash_attn is not FlashAttention 2.6 or a later 2.x release.")


def _options(
    scale: float, causal: bool, window: Window, slopes: Tensor | None, softcap: float | None, lse: bool
) -> dict[str, Any]:
    options = flash_attention.options(scale, window, slopes, softcap)
    shifted = slopes is not None and (causal or options["window_size"][1] == 0)
    require(not (lse and shifted), "with causal ALiBi, the kernel shifts each row's scores, and so its lse")
    return {**options, "causal": causal}


@backend.kernel("attention", dtypes=flash_attention.DTYPES, calls="flash_attn.flash_attn_func")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    from flash_attn import flash_attn_func

    flash_attention.require_limits(q, len(q))
    options = _options(scale, causal, window, alibi_slopes, softcap, return_lse)
    with refusals(flash_attention.BUILD_LIMIT):
        y, lse, _ = flash_attn_func(
            *(x.transpose(1, 2) for x in (q, k, v)), return_attn_probs=True, **options
        )
    return (y.transpose(1, 2), signed_lse(lse)) if return_lse else y.transpose(1, 2)


def _packed(q: Tensor, k: Tensor, v: Tensor, return_lse: bool, **options: Any) -> Any:
    from flash_attn import flash_attn_varlen_func

    flash_attention.require_limits(q, len(options["cu_seqlens_q"]) - 1)
    with refusals(flash_attention.BUILD_LIMIT):
        y, lse, _ = flash_attn_varlen_func(q, k, v, return_attn_probs=True, **options)
    return (y, signed_lse(lse).T) if return_lse else y


@backend.kernel("attention_varlen", dtypes=flash_attention.DTYPES, calls=VARLEN, prepare=longest.measure)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    options = _options(scale, causal, window, alibi_slopes, softcap, return_lse)
    return _packed(q, k, v, return_lse, **longest.packed(cu_seqlens_q, cu_seqlens_k), **options)


@backend.kernel("paged_prefill", dtypes=flash_attention.DTYPES, calls=VARLEN, prepare=longest.measure)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    flash_attention.require_pages_of_256(k_cache)
    options = _options(scale, True, window, alibi_slopes, softcap, return_lse)
    options |= longest.packed(cu_seqlens_q, flash_attention.cumulative(seq_lens))
    options["max_seqlen_k"] = block_table.shape[1] * k_cache.shape[1]
    return _packed(q, k_cache, v_cache, return_lse, block_table=unit_last_stride(block_table), **options)


@backend.kernel("paged_attention", dtypes=flash_attention.DTYPES, calls="flash_attn.flash_attn_with_kvcache")
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    from flash_attn import flash_attn_with_kvcache

    flash_attention.require_limits(q, len(q))
    flash_attention.require_pages_of_256(k_cache)
    with refusals(flash_attention.BUILD_LIMIT):
        y, lse = flash_attn_with_kvcache(
            q.unsqueeze(1),
            unit_last_stride(k_cache),
            unit_last_stride(v_cache),
            cache_seqlens=seq_lens.contiguous(),
            block_table=unit_last_stride(block_table),
            return_softmax_lse=True,
            **_options(scale, False, window, alibi_slopes, softcap, return_lse),
        )
    return (y[:, 0], signed_lse(lse)[..., 0]) if return_lse else y[:, 0]


@backend.kernel("rope", dtypes=FLOATS, calls="flash_attn.layers.rotary.apply_rotary_emb")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Any:
    from flash_attn.layers.rotary import apply_rotary_emb

    require(x.shape[-1] <= 256, "the rotary kernel takes head sizes up to 256")
    require(cos.numel() or not x.shape[1], "the rotary kernel wants a table even for an empty batch")
    # There is one table for the whole batch, so each row's own table becomes a stretch of it.
    offsets = 0 if len(cos) == 1 else torch.arange(len(cos), device=x.device) * cos.shape[1]
    with refusals("Input and cos/sin must have the same dtype"):  # in older releases
        return apply_rotary_emb(
            x, cos.flatten(0, 1), sin.flatten(0, 1), interleaved=interleaved, seqlen_offsets=offsets
        )


@backend.kernel("activation", dtypes=FLOATS, calls="flash_attn.ops.activations.swiglu")
def activation(x: Tensor, kind: str, gated: bool = False) -> Any:
    from flash_attn.ops.activations import swiglu

    require(kind == "silu" and gated, "flash_attn's only activation kernel is gated silu")
    return swiglu(*x.chunk(2, dim=-1))


def _norm(x: Tensor, weight: Tensor, bias: Tensor | None, weight_offset: float = 0.0, **options: Any) -> Any:
    from flash_attn.ops.triton.layer_norm import layer_norm_fn

    require(x.shape[-1] * x.element_size() <= 65536, "the norm kernel takes rows of up to 64 KiB")
    if weight_offset:
        require(weight_offset == 1, "the norm kernel can add only 1 to its weight")
        require(takes(layer_norm_fn, "zero_centered_weight"), "this release cannot add 1 to the weight")
        options["zero_centered_weight"] = True
    return layer_norm_fn(x, weight, bias, **options)


@backend.kernel("rms_norm", dtypes=FLOATS, calls=f"{NORMS}.layer_norm_fn")
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Any:
    return _norm(x, weight, None, weight_offset, eps=eps, is_rms_norm=True)


@backend.kernel("add_rms_norm", dtypes=FLOATS, calls=f"{NORMS}.layer_norm_fn")
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Any:
    return _norm(x, weight, None, weight_offset, eps=eps, is_rms_norm=True, residual=residual, prenorm=True)


@backend.kernel("layer_norm", dtypes=FLOATS, calls=f"{NORMS}.layer_norm_fn")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return _norm(x, weight, bias, eps=eps)


@backend.kernel(
    "cross_entropy", dtypes=FLOATS, calls="flash_attn.ops.triton.cross_entropy.cross_entropy_loss"
)
def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Any:
    from flash_attn.ops.triton.cross_entropy import cross_entropy_loss

    losses, _ = cross_entropy_loss(logits, target, label_smoothing=label_smoothing, ignore_index=ignore_index)
    return losses
