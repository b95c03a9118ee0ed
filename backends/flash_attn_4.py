"""FlashAttention 4, the kernels in the CuTe DSL. Each is compiled at its first call."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from kconform import Backend, Session, Unavailable, conversion

from ._shared import flash_attention
from ._shared.flash_attention import DTYPES, Window, capability
from ._shared.flash_attention_3_4 import latent_operands, merged
from ._shared.gradients import forward_only
from ._shared.layouts import unit_last_stride
from ._shared.vendor_library import import_library, refusals, require, takes

backend = Backend(
    "flash_attn_4", "cuda", description="FlashAttention 4", libraries=["flash-attn-4", "nvidia-cutlass-dsl"]
)

MODULE = "flash_attn.cute.interface"
DENSE, VARLEN = f"{MODULE}.flash_attn_func", f"{MODULE}.flash_attn_varlen_func"
STATED_LIMITS = ("not supported on SM", "does not support", "learnable_sink must be")

longest = flash_attention.Longest()
library: Any = None


@backend.setup
def load(session: Session) -> None:
    global library
    library = import_library(MODULE)
    if not takes(library.flash_attn_varlen_func, "return_lse"):
        raise Unavailable("flash_attn.cute is the early copy in FlashAttention 2: install flash-attn-4.")


def _call(
    function: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    window: Window = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, Any]:
    for operand in () if "qv" in options else (q, v):
        flash_attention.require_head_size(operand.shape[-1], 8)
    bounds = tuple(None if bound == -1 else bound for bound in flash_attention.window_size(window))
    with refusals(*STATED_LIMITS):
        y, lse = function(
            q,
            k,
            v,
            softmax_scale=scale,
            window_size=bounds,
            softcap=softcap or 0.0,
            learnable_sink=sinks,
            **options,
        )
    if capability() < 90:
        y = forward_only(y, "FlashAttention 4's backward needs compute capability 9.0")
    elif capability() >= 120 and sinks is not None:
        y = forward_only(y, "FlashAttention 4 has no backward with sinks on compute capability 12")
    return y, None if lse is None else lse.detach()


@backend.kernel("attention", dtypes=DTYPES, calls=DENSE)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    y, lse = _call(
        library.flash_attn_func, q, k, v, scale, window, softcap, sinks, causal=causal, return_lse=return_lse
    )
    return (y.transpose(1, 2), lse) if return_lse else y.transpose(1, 2)


@backend.kernel("attention_varlen", dtypes=DTYPES, calls=VARLEN, prepare=longest.measure)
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
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    options = longest.packed(cu_seqlens_q, cu_seqlens_k) | {"causal": causal, "return_lse": return_lse}
    y, lse = _call(library.flash_attn_varlen_func, q, k, v, scale, window, softcap, sinks, **options)
    return (y, lse.T) if return_lse else y


def _paged(
    q: Tensor, k: Tensor, v: Tensor, *arguments: Any, table: Tensor, lengths: Tensor, **options: Any
) -> tuple[Tensor, Any]:
    block = v.shape[1]
    may_be_tiles = block % 64 == 0 if "qv" in options else block % 16 == 0 and 64 <= block <= 192
    if may_be_tiles:
        # Such pages are loaded whole, and the library asks for finite values past a sequence's end.
        with conversion():
            v = v.nan_to_num(0)
    options.update(page_table=unit_last_stride(table), seqused_k=unit_last_stride(lengths), causal=True)
    return _call(library.flash_attn_varlen_func, q, k, v, *arguments, **options)


@backend.kernel("paged_attention", dtypes=DTYPES, calls=VARLEN)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    operands = q[:, None], k_cache, v_cache, scale, window, softcap, sinks
    y, lse = _paged(*operands, table=block_table, lengths=seq_lens, return_lse=return_lse)
    return (y[:, 0], lse[..., 0]) if return_lse else y[:, 0]


@backend.kernel("paged_prefill", dtypes=DTYPES, calls=VARLEN, prepare=longest.measure)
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
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    operands = q, k_cache, v_cache, scale, window, softcap, sinks
    queries: dict[str, Any] = {"cu_seqlens_q": unit_last_stride(cu_seqlens_q), "max_seqlen_q": longest.q}
    y, lse = _paged(*operands, table=block_table, lengths=seq_lens, return_lse=return_lse, **queries)
    return (y, lse.T) if return_lse else y


def _require_latent(q: Tensor, v_dim: int) -> None:
    require(capability() // 10 in (10, 11), "FlashAttention 4 has latent attention on Blackwell only")
    require(
        (v_dim, q.shape[-1]) == (512, 576), "latent attention takes 512 value channels and 64 rotary ones"
    )
    require(q.shape[-2] <= 128, "latent attention takes up to 128 heads")


@backend.kernel("mla_decode", dtypes=DTYPES, calls=VARLEN)
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Any:
    _require_latent(q, v_dim)
    *operands, qv = latent_operands(q[:, None], cache, v_dim)
    y, lse = _paged(*operands, scale, table=block_table, lengths=seq_lens, qv=qv, return_lse=return_lse)
    # With qv, the lse has its heads last.
    return (y[:, 0], lse[:, 0]) if return_lse else y[:, 0]


@backend.kernel("sparse_attention", dtypes=DTYPES, calls=DENSE)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    _require_latent(q, v_dim)
    q, k, v, qv = latent_operands(q[None], kv[None], v_dim)
    lists = F.pad(indices, (0, -indices.shape[1] % 128), value=-1)
    return _call(library.flash_attn_func, q, k, v, scale, qv=qv, gather_kv_indices=lists[None])[0][0]


@backend.kernel("merge_attention", dtypes=(*DTYPES, "float32"), calls=f"{MODULE}.flash_attn_combine")
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Any:
    require(out_a.shape[-1] % 8 == 0, "the head size must be a multiple of 8")
    return merged(library.flash_attn_combine, (out_a, out_b), (lse_a, lse_b))
