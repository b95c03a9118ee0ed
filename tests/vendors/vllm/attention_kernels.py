"""The stand-in for vLLM's attention kernels and its writes to the cache."""

# ruff: noqa: N803 (vLLM's names)

import enum
from itertools import pairwise

import torch

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import (
    FLOAT8,
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from .library import (
    MIDDLE,
    NEW,
    OLD,
    OPS,
    RELEASES,
    at,
    check_aligned,
    check_rows,
    exactly,
    generation,
    installed,
)

FLASH, TRITON = "vllm.vllm_flash_attn", "vllm.v1.attention.ops"


def attend_each(q, cu_seqlens_q, keys, values, scale, causal, window, **options):
    """Packed queries on a list of keys and one of values. The lse is [H,T]."""
    window = tuple(max(each, -1) for each in window or (-1, -1))
    results = [
        exactly(
            "attention", *(each.transpose(0, 1)[None] for each in (q[start:end], k, v)), scale, causal,
            window, return_lse=True, **options,
        )
        for (start, end), k, v in zip(pairwise(cu_seqlens_q.tolist()), keys, values, strict=True)
    ]  # fmt: skip
    out, lse = (torch.cat(each, 2)[0] for each in zip(*results, strict=True))
    return out.transpose(0, 1).to(q.dtype), lse.float()


def sequences(cache, block_table, lengths):
    check_dtype([torch.int32], block_table)
    check_last_stride(block_table)
    check_indices(lengths)
    return [maths.read_pages(cache, *each) for each in zip(block_table, lengths.tolist(), strict=True)]


@at(FLASH, releases=(MIDDLE, NEW))
def is_fa_version_supported(fa_version):
    return generation() in {2: (8, 9, 10, 12), 3: (9,), 4: (9, 10)}[fa_version]


@at("vllm.v1.attention.backends.fa_utils")
def get_flash_attn_version(requires_alibi=False, head_size=None, head_size_v=None, has_sinks=False):
    if requires_alibi or generation() not in (9, 10):
        return 2
    if generation() == 9:
        return 4 if head_size > 256 or (has_sinks and head_size != head_size_v) else 3
    return 4 if head_size <= 128 or (head_size, head_size_v) in ((256, 256), (192, 128)) else 2


@at(FLASH, releases=(MIDDLE, NEW))
def flash_attn_varlen_func(
    q, k, v, max_seqlen_q, cu_seqlens_q, max_seqlen_k, cu_seqlens_k=None, seqused_k=None, q_v=None, *,
    softmax_scale=None, causal=False, window_size=None, softcap=0.0, alibi_slopes=None, block_table=None,
    return_softmax_lse=False, fa_version=2, s_aux=None,
):  # fmt: skip
    assert (cu_seqlens_k is None) != (seqused_k is None) and (block_table is None or seqused_k is not None)
    assert is_fa_version_supported(fa_version) and (fa_version == 2 or alibi_slopes is None)
    assert (fa_version > 2 or s_aux is None) and (fa_version > 2 or (q_v is None and k.shape == v.shape))
    check_dtype(HALVES, q, k, v, q_v)
    check_dtype([torch.bfloat16], s_aux)
    check_last_stride(alibi_slopes, s_aux, q_v)
    check(q.shape[-1] % 8 == 0 and q.shape[-1] <= (512 if fa_version == 4 else 256), "the head size")
    uneven = "This flash attention build does not support headdim not being a multiple of 32."
    check(installed.release == NEW or fa_version > 2 or q.shape[-1] % 32 == 0, uneven)
    check(maths.spans(cu_seqlens_q, len(q), max_seqlen_q), "batch size must be positive")
    if q_v is not None:  # the scores are q·k + q_v·v
        q, k = torch.cat([q, q_v], -1), torch.cat([k, v], -1)
    if block_table is None:
        keys, values = (
            [each[rows] for rows in maths.spans(cu_seqlens_k, len(k), max_seqlen_k)] for each in (k, v)
        )
    else:
        check(k.shape[1] % 16 == 0 and seqused_k.max() <= max_seqlen_k, "the block size, or max_seqlen_k")
        keys, values = (sequences(each, block_table, seqused_k) for each in (k, v))
    options = {"alibi_slopes": alibi_slopes, "softcap": softcap or None, "sinks": s_aux}
    out, lse = attend_each(q, cu_seqlens_q, keys, values, softmax_scale, causal, window_size, **options)
    return (out, lse.masked_fill(lse.isneginf(), torch.inf)) if return_softmax_lse else out


@at(FLASH, "flash_attn_varlen_func", releases=[OLD])
def early_varlen(*, cu_seqlens_k, block_table=None, **others):
    lengths = {"cu_seqlens_k": cu_seqlens_k} if block_table is None else {"seqused_k": cu_seqlens_k.diff()}
    return flash_attn_varlen_func(block_table=block_table, fa_version=2, **lengths, **others)


KVQuantMode = at("vllm.v1.kv_cache_interface")(
    enum.IntEnum("KVQuantMode", ["NONE", "FP8_PER_TENSOR"], start=0)
)


@at(f"{TRITON}.triton_unified_attention")
def unified_attention(
    q, k, v, out, cu_seqlens_q, max_seqlen_q, seqused_k, max_seqlen_k, softmax_scale, causal, window_size,
    block_table, softcap, q_descale, k_descale, v_descale, seq_threshold_3D=None,
    num_par_softmax_segments=None, softmax_segm_output=None, softmax_segm_max=None, softmax_segm_expsum=None,
    alibi_slopes=None, *, sinks=None, kv_quant_mode=KVQuantMode.NONE,
):  # fmt: skip
    check_last_stride(q, out, alibi_slopes, sinks)
    check_indices(cu_seqlens_q)
    check(softmax_segm_output.shape[1:3] == (q.shape[1], num_par_softmax_segments), "the segments' shape")
    check(softmax_segm_output.shape[3].bit_count() == 1, "the segments' head size is a power of two")
    if kv_quant_mode == KVQuantMode.FP8_PER_TENSOR:
        k, v = ((codes.float() * scale).to(q.dtype) for codes, scale in ((k, k_descale), (v, v_descale)))
    keys, values = (sequences(each.to(q.dtype), block_table, seqused_k) for each in (k, v))
    options = {"alibi_slopes": alibi_slopes, "softcap": softcap or None, "sinks": sinks}
    if keys:
        out.copy_(
            attend_each(
                q, cu_seqlens_q, keys, values, softmax_scale, causal, (window_size[0], -1), **options
            )[0]
        )


@at(f"{TRITON}.triton_prefill_attention")
def context_attention_fwd(
    q, k, v, o, b_start_loc, b_seq_len, max_input_len, is_causal=True, softmax_scale=None,
    sliding_window_q=None, sliding_window_k=None, sinks=None,
):  # fmt: skip
    check_last_stride(q, k, v, o, b_start_loc, b_seq_len, sinks)
    window = (sliding_window_q or -1, sliding_window_k or -1)
    for start, length in zip(b_start_loc.tolist(), b_seq_len.tolist(), strict=False):
        rows, whole = slice(start, start + min(length, max_input_len)), torch.tensor([0, length])
        o[rows] = attend_each(
            q[rows], whole, [k[rows]], [v[rows]], softmax_scale, is_causal, window, sinks=sinks
        )[0]


@at("vllm.utils.platform_utils")
def num_compute_units(device_id=0):
    return 132


@at("vllm.v1.attention.backends.mla.triton_mla")
def _compute_num_kv_splits(max_seq_len, sm_count):
    return min(max(1, max_seq_len // 512), 2 * sm_count)


def decode(q, k, v, block_table, lengths, scale):
    """One query for each sequence. The lse is [B,H]."""
    keys, values = (sequences(each, block_table, lengths) for each in (k, v))
    out, lse = attend_each(q, torch.arange(len(q) + 1), keys, values, scale, False, None)
    return out, lse.T


@at(f"{TRITON}.triton_decode_attention")
def decode_attention_fwd(
    q, k_buffer, v_buffer, o, lse, req_to_token, b_seq_len, attn_logits, num_kv_splits, sm_scale, page_size=1,
    *, is_mla=False,
):  # fmt: skip
    check_last_stride(q, k_buffer, v_buffer)
    check(attn_logits.shape == (*q.shape[:2], num_kv_splits, o.shape[2] + 1), "the splits' shape")
    check(page_size == k_buffer.shape[1] and is_mla, "the cache is not paged as stated")
    if len(q):
        o[:], lse[:] = decode(q, k_buffer, v_buffer, req_to_token, b_seq_len, sm_scale)


@at(OPS)
def sm100_cutlass_mla_get_workspace_size(max_seq_len, num_batches, sm_count, num_kv_splits):
    return 64 * num_batches


@at(OPS)
def sm100_cutlass_mla_decode(
    out, lse, q_nope, q_pe, kv_c_and_k_pe_cache, seq_lens, page_table, workspace, scale, num_kv_splits
):
    check(generation() == 10 and q_nope.shape[1:] == (128, 512) and q_pe.shape[2] == 64, "no such kernel")
    check_rows(kv_c_and_k_pe_cache, out, lse)
    rows = kv_c_and_k_pe_cache.unsqueeze(2)
    out[:], lse[:] = decode(torch.cat([q_nope, q_pe], -1), rows, rows[..., :512], page_table, seq_lens, scale)


@at(f"{TRITON}.flashmla")
def is_flashmla_sparse_supported():
    return generation() in (9, 10), "FlashMLA Sparse is only supported on Hopper and Blackwell DC devices."


@at(f"{TRITON}.flashmla")
def flash_mla_sparse_fwd(q, kv, indices, sm_scale, d_v=512):
    check_dtype([torch.bfloat16], q, kv)
    check_indices(indices)
    check_aligned(q, kv)
    check(q.shape[1] in (64, 128) and indices.shape[2] % 128 == 0 and kv.shape[1] == 1, "no such kernel")
    return exactly("sparse_attention", q, kv[:, 0], indices[:, 0], sm_scale, d_v).to(q.dtype), None, None


at("vllm.utils.import_utils", "has_deep_gemm")(lambda: True)


@at("vllm.utils.deep_gemm")
def fp8_fp4_mqa_logits(q, kv, weights, cu_seqlen_ks, cu_seqlen_ke, max_seqlen_k):
    check_dtype([FLOAT8], q[0], kv[0])
    check_indices(cu_seqlen_ks, cu_seqlen_ke)
    check(not cu_seqlen_ks.any() and cu_seqlen_ke.max() <= max_seqlen_k, "not modelled")
    return ((q[0].double() @ kv[0].double().T).relu() * weights[..., None] * kv[1]).sum(1).float()


@at(OPS)
def top_k_per_row_prefill(
    logits, cu_seqlen_ks, cu_seqlen_ke, raw_topk_indices, num_rows, stride0, stride1, topk_tokens
):
    check((stride0, stride1) == logits.stride(), "the strides are not those of the logits")
    for row in range(num_rows):
        best = logits[row, cu_seqlen_ks[row] : cu_seqlen_ke[row]].argsort(descending=True)[:topk_tokens]
        raw_topk_indices[row] = -1
        raw_topk_indices[row, : len(best)] = best


@at(f"{TRITON}.triton_merge_attn_states", "merge_attn_states")
def merge(output, prefix_output, prefix_lse, suffix_output, suffix_lse, output_lse=None):
    check_dense(output, prefix_output, suffix_output)
    output[:], output_lse.T[:] = exactly(
        "merge_attention", prefix_output, suffix_output, prefix_lse.T, suffix_lse.T
    )


@at(OPS)
def merge_attn_states(output, *others):
    check(output.shape[2] * output.element_size() % 16 == 0, "headsize must be multiple of pack_size")
    merge(output, *others)


def check_cache_call(*scales):
    kind = float if installed.release == OLD else torch.Tensor
    check(all(isinstance(each, kind) for each in scales), f"scales must be {kind}")


def check_write(key, value, slot_mapping, *scales):
    check_cache_call(*scales)
    check_indices(slot_mapping, dtype=torch.int64)
    check_rows(key, value)


@at(f"{TRITON}.triton_reshape_and_cache_flash", "triton_reshape_and_cache_flash")
@at(OPS, releases=RELEASES)
def reshape_and_cache_flash(
    key, value, key_cache, value_cache, slot_mapping, kv_cache_dtype, k_scale: float, v_scale
):
    check_write(key, value, slot_mapping, k_scale, v_scale)
    check_rows(key_cache, value_cache)
    check(key_cache.stride(0) == value_cache.stride(0), "the caches' block strides differ")
    for cache, tokens, scale in ((key_cache, key, k_scale), (value_cache, value, v_scale)):
        if kv_cache_dtype == "fp8":
            tokens = (tokens.float() / scale).clamp(-448, 448).to(FLOAT8).view(torch.uint8)
        check(cache.dtype == tokens.dtype, "the cache's dtype does not fit kv_cache_dtype")
        maths.write_pages(cache, tokens, slot_mapping)
