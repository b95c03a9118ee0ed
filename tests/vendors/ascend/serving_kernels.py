"""Stand-ins for CANN's attention for serving, from Huawei's manuals and the checks in its tiling code."""

from itertools import pairwise

import torch

from .attention_kernels import FLOAT32_MIN, per_query_head, softmax_with_sink, upper_triangle
from .cann import FLOATS, HALVES, check, contiguous, is_310p, kernel, one_dtype, soc

MLA_HEADS = (1, 2, 4, 8, 16, 32, 64, 128)


def _sequences(key, value, table, lengths, kv_heads, block):
    """Each sequence's keys and values, as [1,Nkv,S,D]."""
    check(key.dim() == 3 and key.shape[:2] == value.shape[:2] and key.shape[1] == block, "not BnBsH")
    check(table.dtype == torch.int32 and table.dim() == 2, "bad block_table")
    check(lengths is not None and len(lengths) == len(table), "paging needs a KV length per sequence")
    counts = [(length + block - 1) // block for length in lengths]
    check(sum(counts) <= len(key) and max(counts, default=0) <= table.shape[1], "too few blocks")
    for pages, length, count in zip(table.long(), lengths, counts, strict=True):
        rows = (each[pages[:count]].flatten(0, 1)[None, :length] for each in (key, value))
        yield [each.unflatten(2, (kv_heads, -1)).transpose(1, 2) for each in rows]


def _weighted(scores, v, sink=None):
    weights, peak, total = softmax_with_sink(scores, sink)
    return weights @ per_query_head(v, scores.shape[1]), peak + total.log()


def _decode(query, key, value, mask, pse, lengths, table, heads, kv_heads, scale, block, precise):
    dtype = one_dtype(HALVES, query, key, value)
    check(query.dim() == 3 and query.shape[1] == 1 and len(query) == len(table), "not a BSH decode")
    batch, size, room = len(query), query.shape[2] // heads, table.shape[1] * block
    check(key.shape[2] == kv_heads * size and block % 16 == 0 and 0 < block <= 512, "bad cache or block_size")
    check(heads <= 256 and heads // kv_heads <= 64 and size <= 512, "too many or too wide heads")
    if is_310p():
        check(batch <= 256 and size % 16 == 0 and pse is None, "bad B, D or pse_shift for the 310P")
        check(heads == kv_heads or (heads // kv_heads <= 32 and size <= 128), "gqa <= 32 and headDim <= 128")
    if mask is not None:
        check(mask.shape[:3] == (batch, 1, 1) and mask.shape[3] >= room, "bad atten_mask")
    if pse is not None:
        check(pse.dtype == dtype and size % 16 == 0, "pse_shift needs the query's dtype, and D aligned to 16")
        check(pse.shape[:3] == (batch, heads, 1) and pse.shape[3] >= room, "bad pse_shift")
    out, lse = torch.zeros(query.shape), torch.zeros(batch, heads, 1, 1)
    for row, (k, v) in enumerate(_sequences(key, value, table, lengths, kv_heads, block)):
        scores = query[row].float().reshape(1, heads, 1, size) @ per_query_head(k, heads).mT * scale
        if precise == 1 and dtype == torch.float16:
            scores = scores.half().float()
        if pse is not None:
            scores = scores + pse[row, ..., : k.shape[2]].float()
        if mask is not None:
            scores = scores.masked_fill(mask[row, ..., : k.shape[2]].bool(), FLOAT32_MIN)
        mixed, lse[row] = _weighted(scores, v)
        out[row] = mixed.flatten()
    return out.to(dtype), lse


@kernel(oldest=200)
def npu_incre_flash_attention(
    query, key, value, atten_mask, pse_shift, actual_seq_lengths, block_table, num_heads, num_key_value_heads,
    scale_value, input_layout, block_size, inner_precise,
):  # fmt: skip
    check(query.numel() and input_layout == "BSH", "Tensor query is empty, or the layout is not modelled")
    return _decode(
        query, key, value, atten_mask, pse_shift, actual_seq_lengths, block_table, num_heads,
        num_key_value_heads or num_heads, scale_value, block_size, inner_precise,
    )[0]  # fmt: skip


def _packed(query, key, value, ropes, mask, ends, lengths, table, kv_heads, scale, block, mode, window, sink):
    dtype = one_dtype(HALVES, query, key, value)
    (tokens, heads, size), (query_rope, key_rope) = query.shape, ropes
    out, lse = torch.zeros(query.shape), torch.zeros(tokens, heads, 1)
    check(ends is not None and len(ends) <= 4096 and [0, *ends][-1] == tokens, "bad actual_seq_lengths")
    check(
        block % 16 == 0 and 0 < block <= 1024 and key.shape[2] == kv_heads * size, "bad block_size or cache"
    )
    if query_rope is None:
        check(size in (64, 128, 256) and heads // kv_heads <= 64, f"TND with D = {size}, or too many heads")
    else:
        check((size, query_rope.shape[2], key_rope.shape[2], kv_heads) == (512, 64, 64, 1), "not MLA's sizes")
        check(heads in MLA_HEADS, f"MLA with N = {heads}")
        query, key = torch.cat([query, query_rope], -1), torch.cat([key, key_rope], -1)
    check(mode in (0, 3, 4) and (mask is None) == (mode == 0), "modes 3 and 4 take a mask, and mode 0 none")
    check(mask is None or torch.equal(mask.bool(), upper_triangle()), "atten_mask is not the compressed mask")
    if sink is not None:
        check((sink.dtype, sink.shape) == (torch.bfloat16, (heads,)) and size <= 128, "bad learnable_sink")
    sequences = _sequences(key, value, table, lengths, kv_heads, block)
    for (start, end), (k, v) in zip(pairwise([0, *ends]), sequences, strict=True):
        if start == end or not k.shape[2]:
            lse[start:end] = torch.inf
            continue
        # Keys behind every query's band are not read.
        first = max(k.shape[2] - (end - start) - window[0], 0) if mode == 4 else 0
        k, v = k[:, :, first:], v[:, :, first:]
        scores = query[start:end].float().transpose(0, 1) @ per_query_head(k, heads).mT * scale
        ahead = torch.arange(k.shape[2]) - torch.arange(k.shape[2] - (end - start), k.shape[2])[:, None]
        if mode:
            hidden = ahead > 0 if mode == 3 else (ahead < -window[0]) | (ahead > window[1])
            scores = scores.masked_fill(hidden, FLOAT32_MIN)
        out[start:end], lse[start:end] = (each[0].transpose(0, 1) for each in _weighted(scores, v, sink))
    return out.to(dtype), lse


@kernel()
def npu_fused_infer_attention_score(
    query, key, value, query_rope, key_rope, atten_mask, pse_shift, actual_seq_lengths, actual_seq_lengths_kv,
    block_table, num_heads, num_key_value_heads, scale, input_layout, block_size, sparse_mode, pre_tokens,
    next_tokens, inner_precise, softmax_lse_flag,
):  # fmt: skip
    contiguous(query, key, value, query_rope, key_rope, atten_mask, pse_shift, block_table)
    paging = actual_seq_lengths_kv, block_table
    kv_heads = num_key_value_heads or num_heads
    if input_layout == "TND":
        check(pse_shift is None and query.shape[1] == num_heads, "TND takes no pse_shift, and N heads")
        out, lse = _packed(
            query, key, value, (query_rope, key_rope), atten_mask, actual_seq_lengths, *paging, kv_heads,
            scale, block_size, sparse_mode, (pre_tokens, next_tokens), None,
        )  # fmt: skip
    else:
        check(input_layout == "BSH" and query.shape[-1] // num_heads % 8 == 0, "D is not aligned to 16 bytes")
        out, lse = _decode(
            query,
            key,
            value,
            atten_mask,
            pse_shift,
            *paging,
            num_heads,
            kv_heads,
            scale,
            block_size,
            inner_precise,
        )
    return out, lse if softmax_lse_flag else torch.empty(0)


@kernel()
def npu_fused_infer_attention_score_v2(
    query, key, value, atten_mask, actual_seq_qlen, actual_seq_kvlen, block_table, learnable_sink,
    num_query_heads, num_key_value_heads, softmax_scale, input_layout, block_size, sparse_mode, pre_tokens,
    next_tokens, return_softmax_lse,
):  # fmt: skip
    contiguous(query, key, value, atten_mask, block_table, learnable_sink)
    check(input_layout == "TND" and query.shape[1] == num_query_heads, "sinks need TND")
    out, lse = _packed(
        query, key, value, (None, None), atten_mask, actual_seq_qlen, actual_seq_kvlen, block_table,
        num_key_value_heads, softmax_scale, block_size, sparse_mode, (pre_tokens, next_tokens),
        learnable_sink,
    )  # fmt: skip
    return out, lse if return_softmax_lse else torch.empty(0)


def _scatter(key, value, key_cache, value_cache, slots):
    contiguous(key, value, key_cache, value_cache, slots)
    check(key_cache.shape[2:] == key.shape[1:] and slots.shape == key.shape[:1], "bad shapes")
    for cache, rows in ((key_cache, key), (value_cache, value)):
        cache.flatten(0, 1)[slots[slots >= 0]] = rows[slots >= 0]


@kernel()
def npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, cache_mode):
    one_dtype(FLOATS, key, value, key_cache, value_cache)
    check(cache_mode == "Norm", "the cache is not in the NZ format")
    _scatter(key, value, key_cache, value_cache, slot_mapping)


def reshape_and_cache(key, value, key_cache, value_cache, slot_indices):
    """ATB's, which has no schema in the wheel's list."""
    one_dtype(HALVES, key, value, key_cache, value_cache)
    check(slot_indices.dtype == torch.int32, "slot_indices must be int32")
    _scatter(key, value, key_cache, value_cache, slot_indices)


@kernel()
def npu_sparse_flash_attention(
    query, key, value, sparse_indices, scale_value, query_rope, key_rope, sparse_mode, attention_mode
):
    dtype = one_dtype(HALVES, query, key, value, query_rope, key_rope)
    contiguous(query, key, value, sparse_indices, query_rope, key_rope)
    _, tokens, heads, size = query.shape
    check((size, query_rope.shape[3], key.shape[2], attention_mode) == (512, 64, 1, 2), "not absorbed MLA")
    check(heads in MLA_HEADS and sparse_indices.dtype == torch.int32, "bad N or sparse_indices")
    ids = sparse_indices[0, :, 0].long()
    valid = (ids >= 0).cumprod(-1).bool()  # it stops at the first invalid one
    if sparse_mode == 3:
        valid &= ids <= torch.arange(key.shape[1] - tokens, key.shape[1])[:, None]
    rows = torch.cat([key, key_rope], -1)[0, ids, 0].float().where(valid[..., None], 0)
    scores = torch.cat([query, query_rope], -1)[0].float() @ rows.mT * scale_value
    out = scores.masked_fill(~valid[:, None], FLOAT32_MIN).softmax(-1) @ rows[..., :512]
    return out[None].to(dtype), torch.empty(0), torch.empty(0)


@kernel()
def npu_lightning_indexer(query, key, weights, sparse_count, sparse_mode):
    one_dtype(HALVES, query, key)
    contiguous(query, key, weights)
    check(weights.dtype == query.dtype or (weights.dtype == torch.float32 and soc() < 260), "bad weights")
    check(query.shape[2] <= 64 and query.shape[3] == 128 and key.shape[2:] == (1, 128), "bad N or D")
    check(1 <= sparse_count <= 2048 or sparse_count in range(3072, 8193, 1024), "bad sparse_count")
    tokens, keys = query.shape[1], key.shape[1]
    scores = ((query[0].float() @ key[0, :, 0].float().t()).relu() * weights[0, ..., None]).sum(1)
    if sparse_mode == 3:
        scores.masked_fill_(torch.arange(keys) > torch.arange(keys - tokens, keys)[:, None], -torch.inf)
    best, ids = scores.topk(min(sparse_count, keys))
    ids = torch.nn.functional.pad(
        ids.masked_fill(best.isneginf(), -1), (0, sparse_count - ids.shape[1]), value=-1
    )
    return ids[None, :, None].int(), torch.empty(0)


@kernel()
def npu_attention_update(lse, local_out, update_type):
    dtype = one_dtype(FLOATS, *local_out)
    one_dtype([torch.float32], *lse)
    rows, size = local_out[0].shape
    check(len(lse) == len(local_out) <= 16 and lse[0].shape == (rows,), "bad lists")
    check(8 <= size <= 512 and size % 8 == 0, "head_dim must be a multiple of 8, up to 512")
    sums = torch.stack(lse)
    peak = sums.amax(0)
    merged = peak + (sums - peak).exp().sum(0).log()
    out = (torch.stack(local_out).float() * (sums - merged).exp()[..., None]).sum(0)
    return out.to(dtype), merged if update_type == 1 else torch.empty(0)
