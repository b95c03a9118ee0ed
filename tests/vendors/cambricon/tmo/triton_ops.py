"""The Triton kernels, by their source where that differs from their docstrings.

A kernel that computes its own offsets takes dense tensors only. A raw launch leaves no autograd graph.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F

from ...cuda.arithmetic import FLOATS, HALVES, check, check_dense, check_dtype, check_indices
from .checks import check_shape, unwritten

EXPORTED = (
    "chunk_gated_delta_rule",
    "fused_recurrent_gated_delta_rule",
    "fused_recurrent_gated_delta_rule_fn",
    "causal_conv1d",
    "causal_conv1d_fn",
)
_bounds_by_identity = []


def cached_bounds(cu_seqlens):
    """As the library's `tensor_cache`, which never looks at a tensor that it has met."""
    if not any(each is cu_seqlens for each, _ in _bounds_by_identity):
        _bounds_by_identity[:] = [*_bounds_by_identity[-7:], (cu_seqlens, cu_seqlens.tolist())]
    return next(bounds for each, bounds in _bounds_by_identity if each is cu_seqlens)


def recurrence(q, k, v, decay, beta, scale, states, bounds, normalize=False):
    """Operands are [1,T,...], `decay` broadcasts to k's channels, and a state is [Hv,Dk,Dv]."""
    check(max(k.shape[-1], v.shape[-1]) <= 128, "assert K <= 128 and V <= 128")
    check(len(q) == 1 and bounds[-1] == q.shape[1], "packed sequences have a batch of 1")
    q, k = (x[0].float().repeat_interleave(v.shape[2] // x.shape[2], 1) for x in (q, k))
    if normalize:
        q, k = (x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt() for x in (q, k))
    shape = (len(bounds) - 1, v.shape[2], k.shape[2], v.shape[3])
    check_shape(shape, states)
    tokens = list(zip(q * scale, k, v[0].float(), decay[0].float().exp(), beta[0].float(), strict=True))
    outputs, finals = [v[0, :0].float()], list(torch.zeros(shape) if states is None else states)
    for index, (start, end) in enumerate(pairwise(bounds)):
        for query, key, value, kept, strength in tokens[start:end]:
            state = finals[index] * kept[..., None]
            error = value - (state * key[..., None]).sum(1)
            finals[index] = state + key[..., None] * (strength[:, None] * error)[:, None]
            outputs.append((finals[index] * query[..., None]).sum(1)[None])
    return torch.cat(outputs)[None].to(v.dtype), torch.stack(finals) if finals else torch.zeros(shape)


def chunk_gated_delta_rule(
    q, k, v, g, beta, scale=None, initial_state=None, output_final_state=False, cu_seqlens=None
):
    check_dtype(HALVES, q, k, v)
    check_indices(cu_seqlens)
    check_shape(v.shape[:3], g, beta)
    y, states = recurrence(q, k, v, g[..., None], beta, scale, initial_state, cached_bounds(cu_seqlens))
    return y, states if output_final_state else None


@torch.no_grad()
def fused_recurrent_gated_delta_rule(
    q, k, v, g=None, gk=None, gv=None, beta=None, scale=None, initial_state=None, output_final_state=False,
    use_qk_l2norm_in_kernel=False, cu_seqlens=None,
):  # fmt: skip
    check_dense(q, k, v, g, gk, beta, initial_state, cu_seqlens)
    check_shape(v.shape[:3], g, beta)
    check(gv is None and (g is None) != (gk is None), "only one decay is imitated")
    decay, bounds = gk if g is None else g[..., None], cu_seqlens.tolist()
    y, states = recurrence(q, k, v, decay, beta, scale, initial_state, bounds, use_qk_l2norm_in_kernel)
    return y, states if output_final_state else None


def fused_recurrent_gated_delta_rule_fn(
    q, k, v, g, beta, /, *, scale, initial_state, cu_seqlens, ssm_state_indices, use_qk_l2norm_in_kernel=False
):
    check_dense(q, k, v, g, beta, initial_state, cu_seqlens)
    check(cu_seqlens.tolist() == list(range(q.shape[1] + 1)), "only one token a sequence is imitated")
    # It indexes a state as [Dv,Dk], whatever the tensor's shape.
    pool = initial_state.view(*initial_state.shape[:2], v.shape[-1], k.shape[-1]).mT
    live = ssm_state_indices >= 0
    slots, y = ssm_state_indices[live].long(), unwritten(*v.shape, dtype=v.dtype)
    tokens = (x[:, live] for x in (q, k, v, g[..., None], beta))
    y[:, live], pool[slots] = recurrence(
        *tokens, scale, pool[slots], range(len(slots) + 1), use_qk_l2norm_in_kernel
    )
    return y, initial_state


def filtered(inputs, weight, bias, activation, product_dtype):
    """`inputs` is [C, W - 1 + T]."""
    check(activation in (None, "silu"), "activation")
    taps, length = weight.shape[1], inputs.shape[1] - weight.shape[1] + 1
    inputs, weight = inputs.to(product_dtype), weight.to(product_dtype)
    y = sum((inputs[:, tap : tap + length] * weight[:, tap, None]).float() for tap in range(taps))
    y = y if bias is None else y + bias[:, None].float()
    return F.silu(y) if activation else y


def causal_conv1d(x, weight, bias, /, *, initial_state=None, activation=None, cu_seqlens=None):
    check_dtype(FLOATS, x, weight)
    check_dense(weight, bias, initial_state)
    bounds = cached_bounds(cu_seqlens)
    shape = (len(bounds) - 1, *weight.shape)
    check_shape(shape, initial_state)
    states = torch.zeros(shape) if initial_state is None else initial_state.float()
    weight, bias, rows = weight.float(), None if bias is None else bias.float(), x[0].float()
    parts = [
        filtered(torch.cat([state[:, 1:], rows[start:end].T], 1), weight, bias, activation, torch.float32).T
        for state, (start, end) in zip(states, pairwise(bounds), strict=True)
    ]
    return torch.cat([rows[:0], *parts])[None].to(x.dtype), None


@torch.no_grad()
def causal_conv1d_fn(
    x, weight, bias, conv_states, query_start_loc, cache_indices, has_initial_state, /,
    *, activation="silu", null_block_id=0,
):  # fmt: skip
    check(weight.shape[1] <= 4, "[CausalConv1d] weight.shape[-1] must be less than or equal to 4.")
    check(conv_states.stride(1) == 1, "assert stride_istate_dim == 1")
    check_indices(query_start_loc, cache_indices)
    check_dense(bias, has_initial_state)
    out = unwritten(*x.shape, dtype=x.dtype)
    sequences = zip(
        pairwise(query_start_loc.tolist()), cache_indices.tolist(), has_initial_state, strict=True
    )
    for (start, end), slot, resumes in sequences:
        if start == end or slot == null_block_id:
            continue
        check(slot >= 0, "the kernel writes before the pool: its test for pad_slot_id is commented out")
        before = conv_states[slot] if resumes else torch.zeros_like(conv_states[slot])
        inputs = torch.cat([before, x[:, start:end]], 1)
        out[:, start:end] = filtered(inputs, weight, bias, activation, x.dtype)
        conv_states[slot] = inputs[:, end - start :]
    return out
