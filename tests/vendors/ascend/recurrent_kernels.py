"""Stand-ins for CANN's gated delta rule and causal convolution, from the formulas in Huawei's manuals."""

from itertools import pairwise

import torch

from .cann import HALVES, check, contiguous, kernel, one_dtype, soc, unwritten


def _delta_step(state, q, k, v, beta, decay, scale):
    """`state` is [Nv,Dv,Dk], and `decay` broadcasts to it."""
    q, k = (each.float().repeat_interleave(len(v) // len(each), 0)[..., None] for each in (q, k))
    state = state.float() * decay.exp()
    state = state + beta.float()[:, None, None] * (v.float()[..., None] - state @ k) @ k.mT
    return (state @ (q * scale))[..., 0], state


def _check_operands(query, key, value, beta, state, lengths, max_heads, max_size):
    one_dtype([torch.bfloat16], query, key, value, beta)
    (tokens, heads, value_size), key_size = value.shape, key.shape[2]
    check(tokens and heads <= max_heads and max(key_size, value_size) <= max_size, "bad T, N or D")
    check(state.shape[1:] == (heads, value_size, key_size), "the state is not [B,Nv,Dv,Dk]")
    check(lengths.dtype == torch.int32 and lengths.sum() == tokens, "actual_seq_lengths must add up to T")


@kernel()
def npu_chunk_gated_delta_rule(query, key, value, beta, initial_state, actual_seq_lengths, scale, g):
    _check_operands(query, key, value, beta, initial_state, actual_seq_lengths, 64, 128)
    check(initial_state.dtype == torch.bfloat16 or soc() >= 260, "a float32 state needs the 950")
    check(g.dtype == torch.float32 and g.shape == beta.shape and not (g < -1).any(), "g must be in [-1,0]")
    out, final = torch.empty(value.shape), initial_state.float().clone()
    for row, (start, end) in enumerate(pairwise([0, *actual_seq_lengths.cumsum(0).tolist()])):
        for t in range(start, end):
            operands = query[t], key[t], value[t], beta[t], g[t, :, None, None]
            out[t], final[row] = _delta_step(final[row], *operands, 1.0 if scale is None else scale)
    return out.bfloat16(), final.to(initial_state.dtype)


@kernel()
def npu_recurrent_gated_delta_rule(
    query, key, value, state, beta, scale, actual_seq_lengths, ssm_state_indices, g, gk
):
    _check_operands(query, key, value, beta, state, actual_seq_lengths, 256, 512)
    contiguous(state[0, 0])
    check((actual_seq_lengths == 1).all() and len(value) <= len(state), "one token and one state each")
    check(ssm_state_indices.dtype == torch.int32 and ssm_state_indices.min() >= 0, "bad ssm_state_indices")
    check(g is None or g.shape == beta.shape, "g is not [T,Nv]")
    check(gk is None or gk.shape == (*beta.shape, key.shape[2]), "gk is not [T,Nv,Dk]")
    decay = (0 if g is None else g[..., None, None]) + (0 if gk is None else gk[:, :, None])
    out = torch.empty(value.shape)
    for t, slot in enumerate(ssm_state_indices.tolist()):
        out[t], state[slot] = _delta_step(state[slot], query[t], key[t], value[t], beta[t], decay[t], scale)
    return out.bfloat16()


@kernel(oldest=260)
def npu_fused_causal_conv1d(
    x, weight, conv_states, query_start_loc, cache_indices, pad_slot_id, max_query_len
):
    dtype = one_dtype(HALVES, x, weight, conv_states)
    contiguous(weight, query_start_loc, cache_indices)
    size = x.shape[-1]
    check(weight.shape == (3, size) and conv_states.shape[1:] == (2, size), "K is 3, and channels come last")
    check(64 <= size <= 16384 and size % 16 == 0, "bad dim")
    starts = query_start_loc.tolist() if x.dim() == 2 else range(0, x[..., 0].numel() + 1, x.shape[1])
    check(1 <= len(starts) - 1 <= min(256, len(conv_states)), "bad batch")
    rows, y = x.reshape(-1, size), unwritten(x[..., 0].numel(), size, dtype=dtype)
    for row, (start, end) in enumerate(pairwise(starts)):
        check(0 < end - start <= max_query_len, "a sequence is empty, or longer than max_query_len")
        slot = row if cache_indices is None else int(cache_indices[row])
        if slot != pad_slot_id:
            padded = torch.cat([conv_states[slot], rows[start:end]])
            y[start:end] = (padded.float().unfold(0, 3, 1) * weight.float().t()).sum(-1)
            conv_states[slot] = padded[-2:]
    return y.view(x.shape)
