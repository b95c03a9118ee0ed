"""Routing, dispatch and grouped products. Rows of experts outside the given range are left unwritten."""

import torch

from ...cuda.arithmetic import FLOATS, check, check_dense, check_dtype, check_indices
from .checks import check_shape, unwritten
from .layers import matmul
from .quantization import smooth_product

EXPORTED = (
    "moe_softmax_topk",
    "moe_sigmoid_topk",
    "moe_gen_idx",
    "moe_expand_input",
    "moe_combine_result",
    "group_gemm",
    "smooth_quant_group_gemm",
)


def router(sigmoid):
    def route(
        logits,
        topk,
        /,
        *,
        normalize=False,
        num_expert_group=-1,
        topk_group=0,
        route_scale=1.0,
        score_bias=None,
    ):
        check_dtype(FLOATS, logits)
        check_dense(logits, score_bias)
        check_shape(logits.shape[-1:], score_bias)
        scores = logits.float().sigmoid() if sigmoid else logits.float().softmax(-1)
        ranks = scores if score_bias is None else scores + score_bias
        if num_expert_group > 1:
            grouped = ranks.unflatten(-1, (num_expert_group, -1))
            worth = grouped.topk(2 if sigmoid and score_bias is not None else 1).values.sum(-1)
            stays = torch.zeros_like(worth, dtype=torch.bool).scatter(
                -1, worth.topk(topk_group).indices, True
            )
            ranks = grouped.where(stays[..., None], -torch.inf if sigmoid else 0).flatten(-2)
        ids = ranks.topk(topk).indices
        weights = scores.gather(-1, ids)
        return (weights / weights.sum(-1, keepdim=True) if normalize else weights) * route_scale, ids.int()

    return route


moe_softmax_topk, moe_sigmoid_topk = router(sigmoid=False), router(sigmoid=True)


def moe_gen_idx(expert_id, expert_num, /):
    check_indices(expert_id)
    check(((expert_id >= 0) & (expert_id < expert_num)).all(), "ids must be in [0, expert_num)")
    # The order within an expert is not documented, so here the last token comes first.
    order = expert_id.flatten().argsort(descending=True, stable=True).flip(0)
    counts = expert_id.flatten().bincount(minlength=expert_num)
    totals = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    return [each.int() for each in (order // expert_id.shape[1], order.argsort(), counts, totals)]


def own_rows(totals, start, size):
    check(start + size < len(totals), "num_expert must be at least start_expert_id + expert_size")
    return int(totals[start]), int(totals[start + size])


def moe_expand_input(x, gather_idx, totals=None, start=0, size=0, /):
    check_dtype(FLOATS, x)
    check_dense(x)
    check_indices(gather_idx, totals)
    first, end = (0, len(gather_idx)) if totals is None else own_rows(totals, start, size)
    out = unwritten(len(gather_idx), x.shape[1], dtype=x.dtype)
    out[: end - first] = x[gather_idx[first:end].long()]
    return out


def moe_combine_result(rows, reduce_weight, gather_ids, residual, totals, start, size, /):
    check_dtype(FLOATS, rows)
    check_dtype([torch.float32], reduce_weight)
    check_dense(rows, reduce_weight)
    check_indices(gather_ids, totals)
    check(residual is None and gather_ids.shape == (len(rows),) == (reduce_weight.numel(),), "the shapes")
    check((gather_ids >= 0).all(), "an id is negative")
    first, end = (0, len(rows)) if totals is None else own_rows(totals, start, size)
    own = (gather_ids >= first) & (gather_ids < end)
    gathered = torch.zeros(rows.shape)
    gathered[own] = rows[gather_ids[own].long() - first].float()
    terms = gathered.view(*reduce_weight.shape, rows.shape[1]) * reduce_weight[..., None]
    return terms.sum(1).to(rows.dtype)


def by_groups(product, a, b, m_list, unused, max_m, dtype):
    """`product(rows, expert)` gives one group's result."""
    check_indices(m_list)
    check_dense(a, b)
    check(all(each is None for each in unused) and len(m_list) == len(b), "m_list needs one entry an expert")
    check(max_m >= m_list.max(), "max_m is too small")
    out, start = unwritten(len(a), b.shape[1], dtype=dtype), 0
    for expert, count in enumerate(m_list.tolist()):
        rows, start = slice(start, start + count), start + count
        if count:
            out[rows] = product(rows, expert)
    return out


def group_gemm(a, b, m_list, expand_idx, c, alpha, beta, max_m, /, *, bias=None):
    def product(rows, expert):
        return matmul(a[rows], b[expert], None if bias is None else bias[expert])

    return by_groups(product, a, b, m_list, (expand_idx, c, alpha, beta), max_m, a.dtype)


def smooth_quant_group_gemm(a, b, m_list, expand_idx, c, alpha, beta, a_scale, b_scale, dtype, max_m, /):
    def product(rows, expert):
        return smooth_product(a[rows], b[expert], a_scale[rows], b_scale[expert], dtype, None)

    check(dtype != torch.float32, "dtype must be half or bfloat16")
    return by_groups(product, a, b, m_list, (expand_idx, c, alpha, beta), max_m, dtype)
