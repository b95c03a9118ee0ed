"""FlashAttention 3, the kernels for Hopper. It is built from the `hopper` folder of flash-attention."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Backend, Session, Unavailable

from ._shared import flash_attention
from ._shared.flash_attention import DTYPES, Window, capability, signed_lse
from ._shared.flash_attention_3_4 import latent_operands, merged
from ._shared.gradients import forward_only
from ._shared.layouts import unit_last_stride
from ._shared.vendor_library import import_library, refusals, require, takes

backend = Backend("flash_attn_3", "cuda", description="FlashAttention 3", libraries=["flash-attn-3"])

MODULE = "flash_attn_interface"
KVCACHE = f"{MODULE}.flash_attn_with_kvcache"
STATED_LIMITS = (
    flash_attention.BUILD_LIMIT,
    "only supports head dimension at most",
    "If V headdim is different from Q/K dim",
    "Only Hopper supports different V headdim",
)

longest = flash_attention.Longest()
library: Any = None


@backend.setup
def load(session: Session) -> None:
    global library
    library = import_library(MODULE)
    if not takes(library.flash_attn_with_kvcache, "qv"):
        raise Unavailable("The installed FlashAttention 3 is older than that of flash-attention 2.8.")
    if not 80 <= capability() < 100:
        raise Unavailable("FlashAttention 3 is built for compute capability 8.0 to 9.0.")


def _call(
    function: Any, q: Tensor, k: Tensor, v: Tensor, window: Window, softcap: float | None, **options: Any
) -> Any:
    flash_attention.require_head_size(q.shape[-1], 8)
    require(v.shape[-1] % 8 == 0, "the values' head size must be a multiple of 8")
    bounds = flash_attention.window_size(window)
    with refusals(*STATED_LIMITS):
        return function(
            *map(unit_last_stride, (q, k, v)), window_size=bounds, softcap=softcap or 0.0, **options
        )


def _trainable(function: Any, *arguments: Any, return_lse: bool, **options: Any) -> tuple[Tensor, Any]:
    if return_lse:
        require(takes(function, "return_attn_probs"), "this release does not return the lse")
        options["return_attn_probs"] = True
    result = _call(function, *arguments, **options)
    y, lse = result if isinstance(result, tuple) else (result, None)
    if y.shape[-1] > 256:
        y = forward_only(y, "FlashAttention's backward takes head sizes up to 256")
    return y, lse


@backend.kernel("attention", dtypes=DTYPES, calls=f"{MODULE}.flash_attn_func")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    softcap: float | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    operands = (each.transpose(1, 2) for each in (q, k, v))
    y, lse = _trainable(
        library.flash_attn_func,
        *operands,
        window,
        softcap,
        return_lse=return_lse,
        softmax_scale=scale,
        causal=causal,
    )
    return (y.transpose(1, 2), signed_lse(lse)) if return_lse else y.transpose(1, 2)


@backend.kernel(
    "attention_varlen", dtypes=DTYPES, calls=f"{MODULE}.flash_attn_varlen_func", prepare=longest.measure
)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    softcap: float | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    options = longest.packed(cu_seqlens_q, cu_seqlens_k) | {"softmax_scale": scale, "causal": causal}
    y, lse = _trainable(
        library.flash_attn_varlen_func, q, k, v, window, softcap, return_lse=return_lse, **options
    )
    return (y, signed_lse(lse).T) if return_lse else y


def _paged(
    *arguments: Any, table: Tensor, lengths: Tensor, scale: float, **options: Any
) -> tuple[Tensor, Tensor]:
    options.update(
        page_table=unit_last_stride(table), cache_seqlens=lengths, softmax_scale=scale, causal=True
    )
    y, lse, *_ = _call(library.flash_attn_with_kvcache, *arguments, return_softmax_lse=True, **options)
    return y, signed_lse(lse)


@backend.kernel("paged_attention", dtypes=DTYPES, calls=KVCACHE)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    y, lse = _paged(
        q[:, None], k_cache, v_cache, window, softcap, table=block_table, lengths=seq_lens, scale=scale
    )
    return (y[:, 0], lse[..., 0]) if return_lse else y[:, 0]


@backend.kernel("paged_prefill", dtypes=DTYPES, calls=KVCACHE, prepare=longest.measure)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    queries = {"cu_seqlens_q": cu_seqlens_q, "max_seqlen_q": longest.q}
    y, lse = _paged(
        q, k_cache, v_cache, window, softcap, table=block_table, lengths=seq_lens, scale=scale, **queries
    )
    return (y, lse.T) if return_lse else y


@backend.kernel("mla_decode", dtypes=DTYPES, calls=KVCACHE)
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Any:
    require(capability() == 90, "FlashAttention 3 has latent attention on Hopper only")
    fits = 256 <= v_dim <= 512 and 0 < q.shape[-1] - v_dim <= 64
    require(fits, "latent attention takes 256 to 512 value channels, and up to 64 rotary ones")
    *operands, qv = latent_operands(q[:, None], cache, v_dim)
    y, lse = _paged(*operands, None, None, table=block_table, lengths=seq_lens, scale=scale, qv=qv)
    return (y[:, 0], lse[..., 0]) if return_lse else y[:, 0]


@backend.kernel("merge_attention", dtypes=(*DTYPES, "float32"), calls=f"{MODULE}.flash_attn_combine")
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Any:
    return merged(library.flash_attn_combine, (out_a, out_b), (lse_a, lse_b))
