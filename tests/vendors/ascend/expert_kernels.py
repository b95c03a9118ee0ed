"""Stand-ins for CANN's routing, dispatch and grouped products, from Huawei's manuals and kernel sources."""

from itertools import pairwise

import torch

from .cann import FLOATS, check, chip, is_310p, is_tiled, kernel, one_dtype, soc, unwritten


def _top(scores, k):
    check(0 < k <= min(scores.shape[-1], 1024), "k is out of range")
    values, ids = scores.sort(dim=-1, descending=True, stable=True)
    return values[:, :k], ids[:, :k].int()


@kernel()
def npu_moe_gating_top_k_softmax(x, k):
    weights, ids = _top(x.float().softmax(-1), k)
    row_idx = torch.arange(ids.numel(), dtype=torch.int32).view(k, len(x)).t()
    return weights.to(one_dtype(FLOATS, x)), ids, row_idx


@kernel()
def npu_moe_gating_top_k_softmax_v2(x, k, renorm):
    weights, ids = _top(x.float() if renorm else x.float().softmax(-1), k)
    return (weights.softmax(-1) if renorm else weights).to(one_dtype(FLOATS, x)), ids, torch.empty(0)


@kernel()
def npu_moe_gating_top_k(
    x, k, bias, k_group, group_count, group_select_mode, norm_type, routed_scaling_factor, eps
):
    dtype = one_dtype(FLOATS, x, x if bias is None else bias)
    size, spare = divmod(x.shape[1], group_count)
    check(len(x) and not spare and size > 2 and -(-size // 32) * 32 * group_count <= 2048, "bad group_count")
    check(1 <= k_group <= group_count and 1 <= k <= size * k_group, "bad k or k_group")
    scores = x.float().sigmoid() if norm_type == 1 else x.float().softmax(-1)
    ranks = (scores if bias is None else scores + bias.float()).unflatten(1, (group_count, size))
    worth = ranks.topk(group_select_mode + 1).values.sum(-1)
    stays = torch.zeros_like(worth, dtype=torch.bool).scatter(1, worth.topk(k_group).indices, True)
    ids = ranks.where(stays[..., None], -torch.inf).flatten(1).topk(k).indices
    weights = scores.gather(1, ids)
    if norm_type == 1:
        weights = weights / (weights.sum(-1, keepdim=True) + eps)
    return (weights * routed_scaling_factor).to(dtype), ids.int(), torch.empty(0)


def _sorted_copies(tokens, ids):
    """The copies in the order of their ids, and where each went."""
    one_dtype(FLOATS, tokens)
    check(tokens.numel() and ids.dim() == 2 and len(ids) == len(tokens), "empty or unequal operands")
    order = ids.flatten().argsort(stable=True)
    return tokens.float()[order // ids.shape[1]].to(tokens.dtype), order.argsort().int()


@kernel(differentiable=True)
def npu_moe_token_permute(tokens, indices):
    check(indices.min() >= 0 and indices.shape[1] <= 512, "a negative index, or topK above 512")
    return _sorted_copies(tokens, indices)


@kernel()
def npu_moe_init_routing_v2(
    x, expert_idx, active_num, expert_num, active_expert_range, expert_tokens_num_type, expert_tokens_num_flag
):
    check(expert_idx.dtype == torch.int32 and 0 < expert_num <= 10240, "bad expert_idx or expert_num")
    check(expert_idx.min() >= 0 and expert_idx.max() < expert_num, "an id is not an expert's")
    check(active_num in (-1, 0, expert_idx.numel()) and expert_tokens_num_flag, "not modelled")
    first, last = active_expert_range or (0, expert_num)
    active = (expert_idx >= first) & (expert_idx < last)
    rows, index = _sorted_copies(x, expert_idx.where(active, expert_num))
    rows[int(active.sum()) :] = torch.nan
    counts = expert_idx[active].bincount(minlength=last)[first:]
    counts = counts if expert_tokens_num_type == 1 else counts.cumsum(0)
    return rows, index.where(active.flatten(), -1), counts, torch.empty(0)


class _WrittenOnlyAt(torch.autograd.Function):
    @staticmethod
    def forward(ctx, rows, named):
        ctx.named = named
        return rows.clone()

    @staticmethod
    def backward(ctx, grad):
        result = torch.full_like(grad, torch.nan)
        result[ctx.named] = grad[ctx.named]
        return result, None


@kernel(differentiable=True)
def npu_moe_token_unpermute(permuted_tokens, sorted_indices, probs):
    dtype = one_dtype(FLOATS, permuted_tokens)
    check(permuted_tokens.numel() and sorted_indices.shape == (probs.numel(),), "empty or unequal operands")
    check(sorted_indices.dtype == torch.int32 and sorted_indices.min() >= 0, "a read before the first row")
    index = sorted_indices.view(probs.shape).long()
    kept = index < len(permuted_tokens)
    rows = _WrittenOnlyAt.apply(permuted_tokens.float(), index[kept])[index.where(kept, 0)]
    return (rows.where(kept[..., None], 0) * probs.float().where(kept, 0)[..., None]).sum(1).to(dtype)


def grouped_matmul(x, weight, ends, bias=None, scale=None, token_scale=None, dtype=None):
    codes = [torch.int8, torch.float8_e4m3fn] if soc() >= 260 else [torch.int8]
    given = one_dtype(FLOATS if scale is None else codes, x, weight)
    check(x.dim() == 2 and weight.dim() == 3 and x.shape[1] == weight.shape[1], "not [M,K]·[E,K,N]")
    check(x.is_contiguous() or x.stride(0) != 1, "x may not be transposed")
    check(max(weight.shape[1:]) < 65536 and len(weight) <= 1024, "too wide, or too many groups")
    check(ends.dtype == torch.int64 and ends.shape == weight.shape[:1], "bad group_list")
    check(ends.diff().ge(0).all() and ends[-1] <= len(x), "group_list must rise, and stay within x")
    if is_tiled(weight):
        check(weight.shape[1] % 16 == 0 and weight.shape[2] % 32 == 0, "FRACTAL_NZ needs aligned k and n")
        chip.tiled_weights += 1
    if bias is not None:
        wanted = torch.float16 if given == torch.float16 else torch.float32
        check((bias.dtype, bias.shape) == (wanted, weight.shape[::2]), "bad bias")
    if scale is not None:
        pairs = [(torch.bfloat16, torch.bfloat16), (torch.float32, torch.float16)]
        check(given != torch.int8 or (scale.dtype, dtype) in pairs, "this scale's dtype gives no such output")
        check(scale.shape == weight.shape[::2] and token_scale.shape == x.shape[:1], "bad scales")
    y = unwritten(len(x), weight.shape[2], dtype=dtype or given)
    for group, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        product = x[start:end].float() @ weight[group].float()
        if scale is not None:
            product = product * scale[group].float() * token_scale[start:end, None]
        y[start:end] = product if bias is None else product + bias[group].float()
    return y


@kernel(oldest=200)
def npu_grouped_matmul(
    x, weight, bias, scale, per_token_scale, group_list, split_item, group_type, group_list_type, output_dtype
):
    check(len(x) == len(weight) == 1 and split_item in (2, 3) and group_type == 0, "not the MoE form")
    check(not is_310p() or (x[0].dtype == torch.float16 and weight[0].shape[2] % 16 == 0), "not on a 310P")
    ends = group_list.cumsum(0) if group_list_type == 1 else group_list
    optional = (each and each[0] for each in (bias, scale, per_token_scale))
    return [grouped_matmul(x[0], weight[0], ends, *optional, output_dtype)]
