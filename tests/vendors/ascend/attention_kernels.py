"""Stand-ins for CANN's training attention, from Huawei's manuals and the checks in its tiling code."""

from functools import cache
from itertools import pairwise

import torch

from .cann import FLOATS, check, kernel, one_dtype

UNLIMITED = 2147483647
FLOAT32_MIN = torch.finfo(torch.float32).min


@cache
def upper_triangle():
    return torch.arange(2048)[None] > torch.arange(2048)[:, None]


def per_query_head(tensor, heads):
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
    check(torch.equal(mask.bool(), upper_triangle()), "atten_mask is not the compressed mask")
    ahead = torch.arange(skv) - torch.arange(sq)[:, None] - (0 if mode == 2 else skv - sq)
    if mode != 4:
        return ahead > 0, True
    check(pre + after >= 0, "there is no valid data block")
    check(max(pre, after) + abs(sq - skv) <= UNLIMITED, "the shifted window overflows int32")
    return (ahead < -pre) | (ahead > after), True


def _scores(q, k, pse, pse_type, scale):
    scores = q.float() @ per_query_head(k, q.shape[1]).mT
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


def softmax_with_sink(scores, sink):
    """The weights, and each row's maximum and sum, with the sink counted."""
    keys = scores.shape[-1]
    if sink is not None:
        scores = torch.cat([scores, sink.float()[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    peak = scores.detach().amax(-1, keepdim=True)
    return scores.softmax(-1)[..., :keys], peak, (scores.detach() - peak).exp().sum(-1, keepdim=True)


def _attend(q, k, v, pse, pse_type, mask, scale, pre, after, mode, repair, packed, sink):
    scores = _scores(q, k, pse, pse_type, scale)
    hidden, foreseen = _hidden(mask, mode, pre, after, scores.shape)
    if hidden is not None:
        blind = hidden.all(-1, keepdim=True)
        check(not (packed and blind.any()), "a sequence has an invalid row")
        scores = scores.masked_fill(hidden, FLOAT32_MIN)  # a blind row comes out uniform
    weights, *statistics = softmax_with_sink(scores, sink)
    if hidden is not None and (repair or foreseen):
        weights = weights * ~blind
    return weights @ per_query_head(v, q.shape[1]), *(each.repeat(1, 1, 1, 8) for each in statistics)


def flash_attention_score(
    query, key, value, head_num, layout, pse, mask, scale, pre, after, precise, qlen, kvlen, mode, pse_type,
    sink=None, softmax_layout="",
):  # fmt: skip
    dtype = one_dtype(FLOATS, query, key, value)
    check(key.shape[:-1] == value.shape[:-1] and query.numel() and key.numel(), "empty or unequal operands")
    check(value.shape[-1] <= key.shape[-1], "Dv is above Dk")
    check(1 <= head_num <= 256, "N is not in 1..256")
    check(sink is None or (sink.dtype, sink.shape) == (torch.float32, (head_num,)), "sink is not float32 [N]")
    check(softmax_layout in ("", "TND") and (layout == "TND" or not softmax_layout), "bad softmax_layout")
    options = (pse, pse_type, mask, scale, pre, after, mode, precise == 2, layout == "TND", sink)
    if layout == "SBH":
        size = query.shape[2] // head_num
        counts = head_num, key.shape[2] // size, key.shape[2] // size
        operands = zip((query, key, value), counts, strict=True)
        q, k, v = (each.unflatten(2, (count, -1)).permute(1, 2, 0, 3) for each, count in operands)
        out, *statistics = _attend(q, k, v, *options)
        out = out.permute(2, 0, 1, 3).flatten(2)
    elif layout == "BNSD":
        check(query.dim() == 4 and query.shape[1] == head_num, "head_num is not the query's N")
        size, (out, *statistics) = query.shape[3], _attend(query, key, value, *options)
    else:
        check(layout == "TND" and query.dim() == 3 and query.shape[1] == head_num, f"layout {layout}")
        check(qlen and kvlen and len(qlen) == len(kvlen) <= 1024, "bad sequence lists")
        check((qlen[-1], kvlen[-1]) == (len(query), len(key)), "the lists do not end at T")
        size, parts = query.shape[2], []
        for (q0, q1), (k0, k1) in zip(pairwise([0, *qlen]), pairwise([0, *kvlen]), strict=True):
            check(q0 < q1 or pse is None, "an empty sequence with pse")
            check(q0 == q1 or k0 < k1, "a sequence has an invalid row")
            if q0 < q1:
                q, k, v = (each.transpose(0, 1)[None] for each in (query[q0:q1], key[k0:k1], value[k0:k1]))
                out, *statistics = (each[0] for each in _attend(q, k, v, *options))
                # Without softmax_layout, each sequence's statistics stay in NTD order.
                rows = [
                    each.transpose(0, 1) if softmax_layout else each.view(-1, head_num, 8)
                    for each in statistics
                ]
                parts.append([out.transpose(0, 1), *rows])
        out, *statistics = map(torch.cat, zip(*parts, strict=True))
    check(size <= 768, "D is above 768")
    return out.to(dtype).contiguous(), *statistics, torch.empty(0), 0, 0, 0


@kernel(differentiable=True)
def npu_fusion_attention(
    query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tockens, next_tockens,
    inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, sink, softmax_layout,
):  # fmt: skip
    return flash_attention_score(
        query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tockens, next_tockens,
        inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, 1, sink, softmax_layout,
    )  # fmt: skip


# The wheel's shape function differs from the C++ here: in narrow values, and in the statistics.
@kernel(differentiable=True, shape_function=False)
def npu_fusion_attention_v2(
    query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tokens, next_tokens,
    inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, pse_type, sink, softmax_layout,
):  # fmt: skip
    if input_layout == "BNSD" and sparse_mode == 3:
        check(query.shape[2] <= key.shape[2], "sparse_mode 3 needs Sq <= Skv")
    return flash_attention_score(
        query, key, value, head_num, input_layout, pse, atten_mask, scale, pre_tokens, next_tokens,
        inner_precise, actual_seq_qlen, actual_seq_kvlen, sparse_mode, pse_type, sink, softmax_layout,
    )  # fmt: skip
