"""Stand-ins for CANN's attention kernels, from Huawei's manuals and the checks in its tiling code."""

from functools import cache
from itertools import pairwise

import torch

from .cann import FLOATS, HALVES, check, contiguous, is_310p, kernel, one_dtype

UNLIMITED = 2147483647
FLOAT32_MIN = torch.finfo(torch.float32).min


@cache
def _upper_triangle():
    return torch.arange(2048)[None] > torch.arange(2048)[:, None]


def _per_query_head(tensor, heads):
    check(heads % tensor.shape[1] == 0, "N is not a multiple of Nkv")
    return tensor.float().repeat_interleave(heads // tensor.shape[1], dim=1)


def _hidden(mask, mode, pre, after, shape):
    """Where keys are hidden among scores of this shape, and whether the kernel can foresee blind rows."""
    batch, heads, sq, skv = shape
    if mask is None:
        return None, False  # whatever the mode and the windows say
    check(mask.dtype in (torch.bool, torch.uint8), "atten_mask must be bool or uint8")
    if mode in (0, 1):
        allowed = [(sq, skv), (1, 1, sq, skv), (batch, 1, sq, skv), (batch, heads, sq, skv)]
        check(mask.shape in allowed, f"unsupported atten_mask shape {mask.shape}")
        check(mode == 1 or (pre >= sq and after >= skv), "atten_mask disagrees with the windows")
        return mask.bool(), False
    check(mode in (2, 3, 4), f"sparse_mode {mode}")
    check(torch.equal(mask.bool(), _upper_triangle()), "atten_mask is not the compressed mask")
    ahead = torch.arange(skv) - torch.arange(sq)[:, None] - (0 if mode == 2 else skv - sq)
    if mode != 4:
        return ahead > 0, True
    check(pre + after >= 0, "there is no valid data block")
    check(max(pre, after) + abs(sq - skv) <= UNLIMITED, "the shifted window overflows int32")
    return (ahead < -pre) | (ahead > after), True


def _scores(q, k, pse, pse_type, scale):
    scores = q.float() @ _per_query_head(k, q.shape[1]).mT
    batch, heads, sq, skv = scores.shape
    if pse is None:
        check(pse_type == 1, "pse is null, but pse_type is not the default")
        return scores * scale
    if pse_type in (0, 1):
        allowed = [(batch, heads, sq, skv), (batch, heads, 1, skv), (1, heads, sq, skv)]
        check(pse.dtype == q.dtype and pse.shape in allowed, f"unsupported pse {pse.dtype} {pse.shape}")
        return scores * scale + pse.float() if pse_type == 0 else (scores + pse.float()) * scale
    check(pse.dtype == torch.float32 and pse.shape == (heads,), "slopes must be float32 [N]")
    check(sq == skv, "inner pse needs Sq == Skv")
    distance = (torch.arange(skv) - torch.arange(sq)[:, None]).abs().float()
    return scores * scale - pse[:, None, None] * (distance if pse_type == 2 else distance.sqrt())


def _attend(q, k, v, pse, pse_type, mask, scale, pre, after, mode, repair, packed):
    scores = _scores(q, k, pse, pse_type, scale)
    hidden, foreseen = _hidden(mask, mode, pre, after, scores.shape)
    if hidden is None:
        return scores.softmax(-1) @ _per_query_head(v, q.shape[1])
    blind = hidden.all(-1, keepdim=True)
    check(not (packed and blind.any()), "a sequence has an invalid row")
    weights = scores.masked_fill(hidden, FLOAT32_MIN).softmax(-1)  # a blind row comes out uniform
    return (weights * ~blind if repair or foreseen else weights) @ _per_query_head(v, q.shape[1])


def flash_attention_score(
    query, key, value, head_num, layout, pse, mask, scale, pre, after, precise, qlen, kvlen, mode, pse_type
):
    dtype = one_dtype(FLOATS, query, key, value)
    check(key.shape == value.shape and query.numel() and key.numel(), "empty or unequal operands")
    check(1 <= head_num <= 256, "N is not in 1..256")
    options = (pse, pse_type, mask, scale, pre, after, mode, precise == 2, layout == "TND")
    if layout == "SBH":
        size = query.shape[2] // head_num
        q, k, v = (each.unflatten(2, (-1, size)).permute(1, 2, 0, 3) for each in (query, key, value))
        out = _attend(q, k, v, *options).permute(2, 0, 1, 3).flatten(2)
    elif layout == "BNSD":
        check(query.dim() == 4 and query.shape[1] == head_num, "head_num is not the query's N")
        size, out = query.shape[3], _attend(query, key, value, *options)
    else:
        check(layout == "TND" and query.dim() == 3 and query.shape[1] == head_num, f"layout {layout}")
        check(qlen and kvlen and len(qlen) == len(kvlen) <= 1024, "bad sequence lists")
        check((qlen[-1], kvlen[-1]) == (len(query), len(key)), "the lists do not end at T")
        size, parts = query.shape[2], []
        for (q0, q1), (k0, k1) in zip(pairwise([0, *qlen]), pairwise([0, *kvlen]), strict=True):
            check(q0 < q1 or pse is None, "an empty sequence with pse")
            check(q0 == q1 or k0 < k1, "a sequence has an invalid row")
            q, k, v = (each.transpose(0, 1)[None] for each in (query[q0:q1], key[k0:k1], value[k0:k1]))
            parts.append(_attend(q, k, v, *options)[0].transpose(0, 1))
        out = torch.cat(parts)
    check(size <= 768, "D is above 768")
    statistics = torch.empty(0)  # not modelled
    return out.to(dtype).contiguous(), statistics, statistics, statistics, 0, 0, 0


@kernel(differentiable=True)
def npu_fusion_attention(
    query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tockens, next_tockens,
    inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode,
):  # fmt: skip
    return flash_attention_score(
        query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tockens, next_tockens,
        inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, pse_type=1,
    )  # fmt: skip


@kernel(differentiable=True)
def npu_fusion_attention_v2(
    query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tokens, next_tokens,
    inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, pse_type,
):  # fmt: skip
    if input_layout == "BNSD" and sparse_mode == 3:
        check(query.shape[2] <= key.shape[2], "sparse_mode 3 needs Sq <= Skv")
    return flash_attention_score(
        query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tokens, next_tokens,
        inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, pse_type,
    )  # fmt: skip


def _decode(query, key, value, mask, lengths, table, heads, kv_heads, scale, layout, block, precise):
    dtype = one_dtype(HALVES, query, key, value)
    kv_heads = kv_heads or heads
    check(layout == "BSH" and query.dim() == key.dim() == 3 and query.shape[1] == 1, "not a BSH decode")
    batch, size = len(query), query.shape[2] // heads
    check(key.shape == value.shape and key.shape[1:] == (block, kv_heads * size), "bad cache shape")
    check(block % 16 == 0 and 0 < block <= 512, "bad block_size")
    check(heads <= 256 and heads // kv_heads <= 64 and size <= 512, "too many or too wide heads")
    check(table.dtype == torch.int32 and table.dim() == 2 and len(table) == batch, "bad block_table")
    check(lengths is not None and len(lengths) == batch, "paging needs a KV length per sequence")
    check(not is_310p() or batch <= 256, "B is above 256")
    counts = [(length + block - 1) // block for length in lengths]
    check(sum(counts) <= len(key) and max(counts, default=0) <= table.shape[1], "too few blocks")
    if mask is not None:
        check(mask.shape[:3] == (batch, 1, 1) and mask.shape[3] >= table.shape[1] * block, "bad atten_mask")
    out = torch.zeros(query.shape)
    for row, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        pages = table[row, :count].long()
        k, v = (each[pages].reshape(1, count * block, kv_heads, size)[:, :length] for each in (key, value))
        scores = _scores(query[row].reshape(1, heads, 1, size), k.transpose(1, 2), None, 1, scale)
        if precise == 1 and dtype == torch.float16:
            scores = scores.half().float()
        if mask is not None:
            scores = scores.masked_fill(mask[row, ..., :length].bool(), FLOAT32_MIN)
        out[row] = (scores.softmax(-1) @ _per_query_head(v.transpose(1, 2), heads)).flatten()
    return out.to(dtype)


@kernel(oldest=200)
def npu_incre_flash_attention(
    query, key, value, atten_mask, actual_seq_lengths, block_table, num_heads, num_key_value_heads,
    scale_value, input_layout, block_size, inner_precise,
):  # fmt: skip
    return _decode(
        query, key, value, atten_mask, actual_seq_lengths, block_table, num_heads, num_key_value_heads,
        scale_value, input_layout, block_size, inner_precise,
    )  # fmt: skip


@kernel()
def npu_fused_infer_attention_score(
    query, key, value, atten_mask, actual_seq_lengths_kv, block_table, num_heads, num_key_value_heads,
    scale, input_layout, block_size, inner_precise,
):  # fmt: skip
    contiguous(query, key, value, atten_mask, block_table)
    check(query.shape[-1] // num_heads % 16 == 0, "D is not aligned")
    return _decode(
        query, key, value, atten_mask, actual_seq_lengths_kv, block_table, num_heads, num_key_value_heads,
        scale, input_layout, block_size, inner_precise,
    ), torch.empty(0)  # fmt: skip


@kernel()
def npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, cache_mode):
    one_dtype(FLOATS, key, value, key_cache, value_cache)
    contiguous(key, value, key_cache, value_cache, slot_mapping)
    check(cache_mode == "Norm", "the cache is not in the NZ format")
    check(key_cache.shape[2:] == key.shape[1:] and slot_mapping.shape == key.shape[:1], "bad shapes")
    for token, slot in enumerate(slot_mapping.tolist()):
        if slot >= 0:
            place = divmod(slot, key_cache.shape[1])
            key_cache[place], value_cache[place] = key[token], value[token]
