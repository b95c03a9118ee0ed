"""A stand-in for flash_attn 2.8, from its Python interface and the checks in its C++ entry points."""

import torch
import torch.nn.functional as F

from ..modules import add_module
from .arithmetic import (
    HALVES,
    attend_with_lse,
    check,
    check_dtype,
    check_indices,
    check_last_stride,
    normalise,
    read_pages,
    spans,
    turn,
)
from .graphs import launch


def check_attention(q, k, v, batch, slopes=None):
    check(torch.cuda.get_device_capability() >= (8, 0), "FlashAttention only supports Ampere GPUs or newer.")
    check_dtype(HALVES, q, k, v)
    check(batch > 0, "batch size must be positive")
    check(q.shape[-1] <= 256, "FlashAttention forward only supports head dimension at most 256")
    check_dtype([torch.float32], slopes)
    check_last_stride(slopes)
    check(slopes is None or slopes.shape in (q.shape[-2:-1], (batch, q.shape[-2])), "alibi_slopes' shape")


def settings(q, softmax_scale, causal, window_size, alibi_slopes, softcap):
    left, right = window_size
    scale = q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    return scale, left, 0 if causal else right, alibi_slopes, float(softcap)


def attend_any(q, k, v, rules, starts=None, keys=None, pages=None, **options):
    """The result, and the lse as [B,H,S] or [H,T].

    `starts` and `keys` are pairs of cu_seqlens and the longest. `pages` is a block table and the lengths.
    """
    if starts is None and pages is None:
        return attend_with_lse(q, k, v, *rules, **options)
    queries = list(q) if starts is None else [q[rows] for rows in spans(starts[0], len(q), starts[1])]
    if pages is None:
        operands = [(k[rows], v[rows]) for rows in spans(keys[0], len(k), keys[1])]
    else:
        check_dtype([torch.int32], *pages)
        check_last_stride(pages[0])
        lists = zip(pages[0], pages[1].tolist(), strict=True)
        operands = [(read_pages(k, *each), read_pages(v, *each)) for each in lists]
    if not queries:
        return q.new_empty(*q.shape[:-1], v.shape[-1]), q[..., 0].float().mT
    pairs = zip(queries, operands, strict=True)
    outputs, sums = zip(
        *(attend_with_lse(each, *pair, *rules, **options) for each, pair in pairs), strict=True
    )
    return (
        (torch.stack(outputs), torch.stack(sums))
        if starts is None
        else (torch.cat(outputs), torch.cat(sums, 1))
    )


def attend_as_2(q, k, v, rules, **layout):
    y, lse = attend_any(q, k, v, rules, **layout)
    _, left, right, slopes, _ = rules
    if slopes is not None and left < 0 and right == 0:
        lse = lse + slopes[:, None] * k.shape[-3]  # the causal kernel's bias is slope * column
    return y, lse.masked_fill(lse.isneginf(), torch.inf)


def check_pages(k_cache):
    check(k_cache.shape[1] % 256 == 0, "Paged KV cache block size must be divisible by 256")


@launch
def flash_attn_func(
    q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0,
    alibi_slopes=None, deterministic=False, return_attn_probs=False,
):  # fmt: skip
    check(q.dim() == 4 and not dropout_p and k.shape == v.shape, "q must be (batch, seqlen, nheads, headdim)")
    check_attention(q, k, v, len(q), alibi_slopes)
    y, lse = attend_as_2(q, k, v, settings(q, softmax_scale, causal, window_size, alibi_slopes, softcap))
    return (y, lse, q.new_empty(0)) if return_attn_probs else y


@launch
def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0, softmax_scale=None,
    causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None, deterministic=False,
    return_attn_probs=False, block_table=None,
):  # fmt: skip
    check_attention(q, k, v, len(cu_seqlens_q) - 1, alibi_slopes)
    layout = {"starts": (cu_seqlens_q, max_seqlen_q), "keys": (cu_seqlens_k, max_seqlen_k)}
    if block_table is not None:
        check_pages(k)
        spans(cu_seqlens_k, None, max_seqlen_k)
        layout["pages"] = block_table, cu_seqlens_k.diff()
    rules = settings(q, softmax_scale, causal, window_size, alibi_slopes, softcap)
    y, lse = attend_as_2(q, k, v, rules, **layout)
    return (y, lse, q.new_empty(0)) if return_attn_probs else y


@launch
def flash_attn_with_kvcache(
    q, k_cache, v_cache, *, cache_seqlens=None, block_table=None, softmax_scale=None, causal=False,
    window_size=(-1, -1), softcap=0.0, alibi_slopes=None, return_softmax_lse=False,
):  # fmt: skip
    check(q.dim() == 4, "q must be (batch, seqlen, nheads, headdim)")
    check_attention(q, k_cache, v_cache, len(q), alibi_slopes)
    check_last_stride(k_cache, v_cache)
    check_indices(cache_seqlens)
    check_pages(k_cache)
    rules = settings(q, softmax_scale, causal, window_size, alibi_slopes, softcap)
    y, lse = attend_as_2(q, k_cache, v_cache, rules, pages=(block_table.contiguous(), cache_seqlens))
    return (y.detach(), lse) if return_softmax_lse else y.detach()


@launch
def apply_rotary_emb(x, cos, sin, interleaved=False, *, seqlen_offsets=0):
    batch, length, _, head_size = x.shape
    assert cos.dim() == 2 and cos.shape == sin.shape and len(cos) >= length
    assert head_size <= 256, "Only support headdim <= 256"
    assert isinstance(seqlen_offsets, int) or seqlen_offsets.shape == (batch,)
    rows = torch.as_tensor(seqlen_offsets).reshape(-1, 1) + torch.arange(length)
    return turn(x, cos[rows].unsqueeze(2), sin[rows].unsqueeze(2), interleaved)


@launch
def layer_norm_fn(
    x, weight, bias, residual=None, *, eps=1e-6, prenorm=False, zero_centered_weight=False, is_rms_norm=False
):
    check(x.shape[-1] <= 65536 // x.element_size(), "This layer norm doesn't support feature dim >= 64KB.")
    total = x.float() if residual is None else x.float() + residual.float()
    y = normalise(total, weight.float() + zero_centered_weight, bias, eps, centre=not is_rms_norm).to(x.dtype)
    return (y, total.to(x.dtype)) if prenorm else y


@launch
def swiglu(x, y):
    return (F.silu(x.float()) * y.float()).to(x.dtype)


@launch
def cross_entropy_loss(logits, labels, precomputed_lse=None, label_smoothing=0.0, *, ignore_index=-100):
    assert labels.shape == logits.shape[:1] and precomputed_lse is None
    if labels.data_ptr() % 16 == 0:  # it copies the others, and reads all without their stride
        labels = labels.as_strided(labels.shape, (1,))
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing, "reduction": "none"}
    losses = F.cross_entropy(logits.double(), labels, **options).float()
    return losses, torch.zeros_like(losses)


def install():
    entries = (flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache)
    add_module("flash_attn", __version__="2.8.3", **{each.__name__: each for each in entries})
    add_module("flash_attn.layers.rotary", apply_rotary_emb=apply_rotary_emb)
    add_module("flash_attn.ops.activations", swiglu=swiglu)
    add_module("flash_attn.ops.triton.layer_norm", layer_norm_fn=layer_norm_fn)
    add_module("flash_attn.ops.triton.cross_entropy", cross_entropy_loss=cross_entropy_loss)
