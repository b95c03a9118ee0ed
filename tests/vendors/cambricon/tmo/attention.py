"""Attention, its caches and its indexer. A cache is [blocks,Hkv,block,D]."""

import torch
import torch.nn.functional as F

from ...cuda import arithmetic as maths
from ...cuda.arithmetic import (
    FLOAT8,
    FLOATS,
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from .checks import check_float8, check_shape, installed, unwritten
from .layers import rotated

EXPORTED = (
    "flash_attention",
    "single_query_cached_kv_attn",
    "update_out_and_lse",
    "reshape_paged_cache",
    "offline_quant_to_paged_cache",
    "fused_rope",
    "masked_indexer_select_paged_kv",
)


def one_sequence(q, k, v, scale, left, right, slopes, sink, bias=None):
    """From [S,H,D] operands, the output [S,H,Dv] and the lse [H,S]."""
    heads = q.shape[1]
    k, v = (each.float().repeat_interleave(heads // each.shape[1], 1) for each in (k, v))
    logits = torch.einsum("shd,thd->hst", q.float(), k) * scale
    behind = torch.arange(len(k) - len(q), len(k))[:, None] - torch.arange(len(k))
    if slopes is not None:
        logits -= slopes.view(heads, 1, 1) * behind.abs()
    if bias is not None:
        logits += bias
    logits.masked_fill_((behind > left) & (left != -1) | (-behind > right) & (right != -1), -torch.inf)
    if sink is not None:
        logits = torch.cat([logits, sink.view(heads, 1, 1).expand(-1, len(q), 1)], -1)
    lse = logits.logsumexp(-1)
    weights = logits.softmax(-1)[..., : len(k)].masked_fill(lse.isneginf()[..., None], 0)
    # Keys before every query's window are not read.
    first = max(0, len(k) - len(q) - left) if left != -1 else 0
    return torch.einsum("hst,thd->shd", weights[..., first:], v[first:]), lse


def check_scores(q, slopes, sink):
    check_dtype([torch.float32], slopes, sink)
    check_dense(slopes, sink)
    check_shape(q.shape[-2:-1], sink)


def from_cache(cache, table, length):
    return maths.read_pages(cache.movedim(2, 1), table, length)


def sequences_of(q, starts, most):
    """An index into q for each sequence, whether q is packed or padded."""
    check(q.dim() == (4 if starts is None else 3), "packed tensors need cumulative lengths, padded ones none")
    return list(range(len(q))) if starts is None else maths.spans(starts, len(q), most)


def flash_attention(
    q, k, v, out, cu_q, cu_k, slopes, bias, max_q, max_k, scale, causal, left=-1, right=-1, /,
    *, return_lse=False, block_tables=None, sink=None,
):  # fmt: skip
    check_dtype(FLOATS, q, k, v, out, bias)
    check_scores(q, slopes, sink)
    check_last_stride(q, k, v)
    check_dense(out, bias)
    check_shape((*q.shape[:-1], v.shape[-1]), out)
    check(cu_q is not None or installed.release >= (1, 12), "only packed sequences are documented")
    queries = sequences_of(q, cu_q, max_q)
    check_shape((len(queries), q.shape[-2], max_q, max_k), bias)
    if block_tables is None:
        keys = [(k[each], v[each]) for each in sequences_of(k, cu_k, max_k)]
    else:
        check_indices(block_tables)
        check_dense(k, v)
        check(k.shape[2] == 16, "block_size only supports 16")
        pages = zip(block_tables, maths.spans(cu_k, None, max_k), strict=True)
        keys = [[from_cache(each, table, at.stop - at.start) for each in (k, v)] for table, at in pages]
    # The docstring does not say which of the two wins, so here it is the window.
    right = 0 if causal and right == -1 else right
    lse = unwritten(*q.shape[:-1], dtype=torch.float32)
    for row, (rows, pair) in enumerate(zip(queries, keys, strict=True)):
        added = None if bias is None else bias[row]
        out[rows], sums = one_sequence(q[rows], *pair, scale, left, right, slopes, sink, added)
        lse[rows] = sums.T
    if installed.release <= (1, 3):
        return lse.mT[None] if return_lse else None
    return (out, lse.mT.contiguous()) if return_lse else out


def single_query_cached_kv_attn(
    q, k_cache, v_cache, out, tables, lengths, k_scale, v_scale, slopes, most, left, right, scale, /,
    return_lse=False, *, kv_cache_quant_bit_size=-1, head_size_v=-1, cu_seq_q=None, max_seq_q=-1, sink=None,
):  # fmt: skip
    check_dtype(FLOATS, q, out)
    check_dtype([q.dtype if kv_cache_quant_bit_size == -1 else FLOAT8], k_cache, v_cache)
    check_float8(k_cache.dtype)
    check(
        (k_scale is None) == (v_scale is None) == (k_cache.dtype == q.dtype), "a quantised cache has scales"
    )
    check_shape((1,), k_scale, v_scale)
    check_scores(q, slopes, sink)
    check_indices(tables, lengths)
    check_dense(k_cache, v_cache, out, q[(slice(1),) * (q.dim() - 2)])
    check(right == -1, "windows_size_right must be -1")
    check(k_cache.shape[2] in (1, 2, 4, 8, 16, 32, 64), "block_size")
    check(k_cache.shape[-1] == q.shape[-1], "the cache's rows must have q's head size")
    longest = q.shape[1] if cu_seq_q is None else max_seq_q
    rows_of_a_head = longest * q.shape[-2] // k_cache.shape[1]
    check(rows_of_a_head <= (256 if k_cache.dtype == torch.bfloat16 else 128), "too many queries in a group")
    check_shape((len(lengths), q.shape[-2]), slopes)
    lse = unwritten(*q.shape[:-1], dtype=torch.float32)
    for row, (rows, length) in enumerate(
        zip(sequences_of(q, cu_seq_q, longest), lengths.tolist(), strict=True)
    ):
        check(not 0 < most < length, "max_context_len is too small")
        check((tables[row, : -(-length // k_cache.shape[2])] >= 0).all(), "a block id is negative")
        k = from_cache(k_cache, tables[row], length).float()
        v = k[..., : out.shape[-1]] if v_cache is None else from_cache(v_cache, tables[row], length).float()
        if k_scale is not None:
            k, v = k * k_scale, v * v_scale
        out[rows], sums = one_sequence(
            q[rows], k, v, scale, left, 0, None if slopes is None else slopes[row], sink
        )
        lse[rows] = sums.T
    return (out, lse.mT.contiguous()) if return_lse else out


def update_out_and_lse(out, lse, block_out, block_lse, /):
    """By the docstring's formula, in which a first lse of -inf gives NaN."""
    check_dtype(FLOATS, out, block_out)
    check_dtype([torch.float32], lse, block_lse)
    check_dense(out, lse, block_out, block_lse)
    batch, length, heads, _ = out.shape
    check_shape((batch, heads, length), lse, block_lse)
    share = (block_lse - lse).sigmoid().mT[..., None]
    out.copy_(out.float() - share * (out.float() - block_out.float()))
    lse.sub_(F.logsigmoid(lse - block_lse))


def reshape_paged_cache(k, v, k_cache, v_cache, slot_mapping, /):
    check_dtype(FLOATS, k, v, k_cache, v_cache)
    store(k, v, k_cache, v_cache, slot_mapping)


def store(k, v, k_cache, v_cache, slot_mapping):
    check_indices(slot_mapping)
    check_dense(k_cache, v_cache, k[:1], v[:1])
    for tokens, cache in ((k, k_cache), (v, v_cache)):
        maths.write_pages(cache.movedim(2, 1), tokens, slot_mapping)


def offline_quant_to_paged_cache(k, v, k_scale, v_scale, slot_mapping, k_cache, v_cache, /):
    check_dtype(FLOATS, k, v)
    check_dtype([FLOAT8], k_cache, v_cache)
    check_float8(k_cache.dtype)
    check_dense(k_scale, v_scale, k[:1], v[:1])
    check_shape(k.shape[1:], k_scale, v_scale)
    codes = ((x.float() / scale).clamp(-448, 448).to(FLOAT8) for x, scale in ((k, k_scale), (v, v_scale)))
    store(*codes, k_cache, v_cache, slot_mapping)


def fused_rope(
    qkv, k_cache, v_cache, sin, cos, position_id, k_gamma, k_beta, /,
    *, slot_mapping_hp, norm_type="layernorm", eps=1e-5, q_gamma=None,
):  # fmt: skip
    check_dtype(HALVES, qkv, k_cache, v_cache, sin, cos, k_gamma, q_gamma)
    check_dense(qkv, k_gamma, q_gamma)
    check_indices(position_id)
    check(norm_type == "rmsnorm" and k_beta is None, "only the RMS norm is imitated")
    _, length, all_heads, head_size = qkv.shape
    kv_heads = k_cache.shape[1]
    check(
        head_size <= 128 and all_heads - 2 * kv_heads <= 32 and kv_heads <= 32, "too many or too large heads"
    )
    q, k, v = qkv.split([all_heads - 2 * kv_heads, kv_heads, kv_heads], 2)
    positions = position_id.long()[:, None] + torch.arange(length)
    tables = sin[positions, None], cos[positions, None]
    q.copy_(rotated(q if q_gamma is None else maths.normalise(q, q_gamma, None, eps, False), *tables, False))
    k = rotated(maths.normalise(k, k_gamma, None, eps, False), *tables, False).to(qkv.dtype)
    store(k.flatten(0, 1), v.flatten(0, 1).contiguous(), k_cache, v_cache, slot_mapping_hp)


def masked_indexer_select_paged_kv(
    query, k_cache, weights, kv_table, cu_q, cu_k, k_lengths, k_table, is_prefill, topk, kv_block, scale, /,
    *, is_score_float=False,
):  # fmt: skip
    check_dtype(HALVES, query, k_cache)
    check_dense(query, k_cache, weights)
    check_indices(kv_table, cu_q, cu_k, k_lengths, k_table)
    check(query.shape[-2:] in ((32, 128), (64, 128)), "head_num must be 32 or 64, and head_size 128")
    check_shape((*query.shape[:-1], 1), weights)
    check(kv_block == 1, "only blocks of one are imitated")
    queries = sequences_of(query, cu_q, len(query))
    if is_prefill:
        keys = [k_cache[each] for each in maths.spans(cu_k, len(k_cache), len(k_cache))]
    else:
        keys = [from_cache(k_cache, *each)[:, 0] for each in zip(k_table, k_lengths.tolist(), strict=True)]
    chosen = unwritten(*query.shape[:-2], topk, dtype=torch.int32)
    counts = unwritten(*query.shape[:-2], dtype=torch.int32)
    for rows, k, table in zip(queries, keys, kv_table, strict=True):
        scores = ((query[rows].float() @ k.float().T).relu() * weights[rows] * scale).sum(1)
        check(len(scores) <= len(k), "a sequence has more queries than keys")
        for token, row in enumerate(scores if is_score_float else scores.bfloat16()):
            visible = row[: len(k) - len(scores) + token + 1]
            best = table[visible.topk(min(topk, len(visible))).indices]
            chosen[rows][token, : len(best)], counts[rows][token] = best, len(best)
    return chosen, counts.flatten()
