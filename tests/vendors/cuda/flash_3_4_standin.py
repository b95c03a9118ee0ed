"""Stand-ins for FlashAttention 3 and 4, from their Python interfaces and the checks behind them."""

import torch

from ..modules import add_module
from .arithmetic import HALVES, check, check_dtype, check_last_stride, present
from .flash_standin import attend_any
from .graphs import launch


def major():
    return torch.cuda.get_device_capability()[0]


def with_qv(q, k, v, qv):
    """The scores are q·k + qv·v."""
    return (q, k) if qv is None else (torch.cat([q, qv], -1), torch.cat([k, v], -1))


def failing_backward(y, message):
    if y.requires_grad:
        y.register_hook(lambda _: check(False, message))
    return y.clone()


def forward_3(q, k, v, scale, causal, window_size, softcap, qv=None, **layout):
    check_dtype(HALVES, q, k, v, qv)
    check_last_stride(v, qv)
    width, v_width = q.shape[-1], v.shape[-1]
    check(width <= 256, "FlashAttention forward only supports head dimension at most 256")
    if v_width != width:
        fits = (128 < width <= 192 and 96 < v_width <= 128) or (width <= 64 and v_width <= 512)
        check(fits, "If V headdim is different from Q/K dim, we only support some")
        check(major() == 9, "Only Hopper supports different V headdim")
    check(width % 8 == v_width % 8 == 0, "head_size should be a multiple of 8")
    check(qv is None or (width <= 64 and v_width >= 256 and major() == 9), "q_v is only supported for some")
    rules = scale, window_size[0], 0 if causal else window_size[1], None, softcap
    y, lse = attend_any(*with_qv(q, k, v, qv), v, rules, **layout)
    if not k.numel():
        lse = torch.full_like(lse, torch.inf)
    return failing_backward(
        y, "the backward only supports head dimension at most 256"
    ) if v_width > 256 else y, lse


@launch
def func_3(
    q, k, v, softmax_scale=None, causal=False, *, window_size=(-1, -1), softcap=0.0, return_attn_probs=False
):
    result = forward_3(q, k, v, softmax_scale, causal, window_size, softcap)
    return result if return_attn_probs else result[0]


@launch
def varlen_func_3(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, *, softmax_scale=None, causal=False,
    window_size=(-1, -1), softcap=0.0, return_attn_probs=False,
):  # fmt: skip
    layout = {"starts": (cu_seqlens_q, max_seqlen_q), "keys": (cu_seqlens_k, max_seqlen_k)}
    result = forward_3(q, k, v, softmax_scale, causal, window_size, softcap, **layout)
    return result if return_attn_probs else result[0]


@launch
def with_kvcache_3(
    q, k_cache, v_cache, *, qv=None, cache_seqlens=None, page_table=None, cu_seqlens_q=None,
    max_seqlen_q=None, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0,
    return_softmax_lse=False,
):  # fmt: skip
    check_last_stride(k_cache, v_cache)
    check(q.dim() == (4 if cu_seqlens_q is None else 3), "q's shape")
    starts = None if cu_seqlens_q is None else (cu_seqlens_q.contiguous(), max_seqlen_q)
    layout = {"starts": starts, "pages": (page_table.contiguous(), cache_seqlens)}
    y, lse = forward_3(q, k_cache, v_cache, softmax_scale, causal, window_size, softcap, qv, **layout)
    return (y, lse, torch.empty(0), torch.empty(0)) if return_softmax_lse else y


@launch
def combine(out_partial, lse_partial, out=None, out_dtype=None):
    check_dtype([torch.float32], out_partial, lse_partial)
    check(out_partial.dim() == 5 and lse_partial.shape == out_partial.shape[:4], "the splits' shapes")
    check_last_stride(out_partial, lse_partial.mT)
    weights = lse_partial.softmax(0).masked_fill(lse_partial.isneginf(), 0)
    return (weights[..., None] * out_partial).sum(0).to(out_dtype), lse_partial.logsumexp(0)


def forward_4(
    q, k, v, qv, softmax_scale, causal, window_size, learnable_sink, softcap, return_lse, **layout
):  # fmt: skip
    check_dtype(HALVES, q, k, v, qv)
    sizes = q.shape[-1], v.shape[-1]
    fits = (
        max(sizes) <= 256
        if major() == 9
        else max(sizes) <= 128 or sizes in ((192, 128), (64, 512), (256, 256))
    )
    assert major() in (8, 12) or (fits and sizes[0] % 8 == sizes[1] % 8 == 0), (
        f"{sizes} is not supported on SM90."
    )
    assert qv is None or (major() in (10, 11) and sizes == (64, 512)), "only support Blackwell arch with qv"
    assert all(bound is None or bound >= 0 for bound in window_size), "earlier betas take -1 as a bound"
    left, right = (-1 if bound is None else bound for bound in window_size)
    rules = softmax_scale, left, 0 if causal else right, None, softcap
    y, lse = attend_any(*with_qv(q, k, v, qv), v, rules, sinks=learnable_sink, **layout)
    if layout.get("pages") and v.shape[1] == 128:  # a whole page is loaded, and 0 times NaN is NaN
        table, lengths = layout["pages"]
        last = table.gather(1, ((lengths.long() - 1) // 128).clamp_min(0)[:, None])[lengths > 0]
        y = y + 0 * v[last.long()].sum().to(y.dtype).clamp(-1, 1)
    if major() == 8:
        y = failing_backward(y, "Unsupported compute capability. Supported: 9.x, 10.x, 11.x, 12.x")
    wanted = return_lse or any(each.requires_grad for each in present(q, k, v, learnable_sink))
    return y, (lse if qv is None else lse.mT) if wanted else None


@launch
def func_4(
    q, k, v, qv=None, gather_kv_indices=None, softmax_scale=None, causal=False, window_size=(None, None),
    learnable_sink=None, softcap=0.0, *, return_lse=False,
):  # fmt: skip
    layout = {}
    if gather_kv_indices is not None:
        assert qv is not None and gather_kv_indices.shape[:-1] == qv.shape[:-2]
        assert gather_kv_indices.shape[-1] % 128 == 0 and gather_kv_indices.dtype == torch.int32
        listed = gather_kv_indices[..., None] == torch.arange(k.shape[1])
        k, v = (each.where(listed.any(2).any(1)[..., None, None], 0) for each in (k, v))
        layout["bias"] = torch.where(listed.any(2), 0, -torch.inf)[:, None]
    return forward_4(
        q, k, v, qv, softmax_scale, causal, window_size, learnable_sink, softcap, return_lse, **layout
    )


@launch
def varlen_func_4(
    q, k, v, qv=None, cu_seqlens_q=None, cu_seqlens_k=None, max_seqlen_q=None, max_seqlen_k=None, *,
    seqused_k=None, page_table=None, softmax_scale=None, causal=False, window_size=(None, None),
    learnable_sink=None, softcap=0.0, return_lse=False,
):  # fmt: skip
    check_last_stride(cu_seqlens_q, cu_seqlens_k, seqused_k)
    layout = {"starts": None if cu_seqlens_q is None else (cu_seqlens_q, max_seqlen_q)}
    if page_table is None:
        layout["keys"] = cu_seqlens_k, max_seqlen_k
    else:
        assert cu_seqlens_k is None, "page_table is not supported with cu_seqlens_k"
        layout["pages"] = page_table, seqused_k
    return forward_4(
        q, k, v, qv, softmax_scale, causal, window_size, learnable_sink, softcap, return_lse, **layout
    )


def install():
    third = {
        "flash_attn_func": func_3,
        "flash_attn_varlen_func": varlen_func_3,
        "flash_attn_with_kvcache": with_kvcache_3,
    }
    fourth = {"flash_attn_func": func_4, "flash_attn_varlen_func": varlen_func_4}
    add_module("flash_attn_interface", flash_attn_combine=combine, **third)
    add_module("flash_attn.cute.interface", flash_attn_combine=combine, **fourth)
