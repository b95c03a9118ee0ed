"""The stand-in for vLLM's Mamba-2, causal convolution and gated delta rule."""

# ruff: noqa: N803 (vLLM's names)

import torch

from ..cuda.arithmetic import HALVES, check, check_dense, check_dtype, check_indices, check_last_stride
from ..device import device_function
from .library import BOTH, LAYERS, at, exactly, installed

MAMBA, FLA = f"{LAYERS}.mamba.ops", "vllm.third_party.flash_linear_attention.ops"


def check_convolution(weight, bias):
    check_last_stride(weight, bias)
    if installed.build == "cuda" and not 2 <= weight.shape[1] <= 7:
        raise ValueError(f"causal_conv1d_fn supports widths 2 to 7, got {weight.shape[1]}")


def live(indices, null_block_id):
    """The slots, with -1 for the null block."""
    check((indices[indices != null_block_id] >= 0).all(), "an illegal memory access was encountered")
    return indices.where(indices != null_block_id, -1)


@at("vllm.v1.attention.backends.utils", builds=BOTH)
@device_function(host=["query_start_loc_p_cpu"])
def compute_causal_conv1d_metadata(query_start_loc_p_cpu, *, device):
    sequences = torch.repeat_interleave(-(-query_start_loc_p_cpu.diff() // 8))
    offsets = torch.arange(len(sequences)) - torch.searchsorted(sequences, sequences)
    return {8: {"tot": len(sequences)}}, sequences, offsets


@at(f"{MAMBA}.causal_conv1d", builds=BOTH)
def causal_conv1d_fn(
    x, weight, bias, conv_states, query_start_loc, cache_indices=None, has_initial_state=None,
    activation="silu", *, metadata=None,
):  # fmt: skip
    check(metadata.nums_dict[8]["tot"] == len(metadata.batch_ptr), "the plan is another call's")
    check_convolution(weight, bias)
    check(x.stride(0) == 1, "Need to run in channel-last layout")
    check_indices(query_start_loc, cache_indices)
    check((cache_indices > 0).all(), "the null block is skipped")
    before = conv_states[cache_indices].where(has_initial_state[:, None, None], 0)
    y, after = exactly("causal_conv1d", x.T, weight, query_start_loc, bias, before, activation == "silu")
    conv_states[cache_indices] = after.to(x.dtype)
    return y.T.to(x.dtype)


@at(f"{MAMBA}.causal_conv1d", builds=BOTH)
def causal_conv1d_update(
    x, conv_state, weight, bias=None, activation=None, conv_state_indices=None, *, null_block_id=0
):
    check_convolution(weight, bias)
    slots = live(conv_state_indices, null_block_id)
    x[:], conv_state[:] = exactly(
        "causal_conv1d_step", x, weight, conv_state, slots, bias, activation == "silu"
    )
    return x


@at("vllm.v1.attention.backends.mamba2_attn", builds=BOTH)
def compute_varlen_chunk_metadata(query_start_loc, chunk_size):
    """The bounds of the chunks, each sequence's last chunk, and each chunk's sequence."""
    query_start_loc = query_start_loc.contiguous()
    bounds = torch.cat([query_start_loc, torch.arange(0, query_start_loc[-1], chunk_size).int()]).unique()
    owners = torch.searchsorted(query_start_loc, bounds[:-1], right=True) - 1
    return bounds, torch.searchsorted(bounds, query_start_loc[1:]).int() - 1, owners.int()


@at(f"{MAMBA}.ssd_combined", builds=BOTH)
def mamba_chunk_scan_combined_varlen(
    x, dt, A, B, C, chunk_size, cu_seqlens, cu_chunk_seqlens, last_chunk_indices, seq_idx, out, D=None, *,
    dt_bias=None, initial_states=None, dt_softplus=False, state_dtype=None,
):  # fmt: skip
    assert seq_idx.shape == (len(cu_chunk_seqlens) - 1,) and len(last_chunk_indices) == len(cu_seqlens) - 1
    check((cu_seqlens.diff() > 0).all(), "an empty sequence would get another's state")
    out[:], states = exactly("ssm_scan", x, dt, A, B, C, cu_seqlens, D, dt_bias, dt_softplus, initial_states)
    return states.to(state_dtype or C.dtype)


@at(f"{MAMBA}.mamba_ssm", builds=BOTH)
def selective_state_update(
    state, x, dt, A, B, C, *, D, dt_bias, dt_softplus=False, state_batch_indices=None, null_block_id=0,
    out=None,
):  # fmt: skip
    assert (
        dt.shape == x.shape == out.shape
        and A.shape == state.shape[1:]
        and D.shape == dt_bias.shape == x.shape[1:]
    )
    if installed.build == "cpu":
        check_last_stride(state)
        check_indices(state_batch_indices)
    slots = live(state_batch_indices, null_block_id)
    per_head = (dt[..., 0], A[:, 0, 0], B, C, state, slots, D[:, 0], dt_bias[:, 0])
    out[:], state[:] = exactly("ssm_step", x, *per_head, dt_softplus)


@at(FLA)
def chunk_gated_delta_rule(
    q, k, v, g, beta, scale=None, initial_state=None, output_final_state=False, *, cu_seqlens=None,
    use_qk_l2norm_in_kernel=False,
):  # fmt: skip
    """The states are [N,H,V,K]."""
    check_dtype(HALVES, q, k, v)
    assert len(q) == 1 and q.shape[3] <= 256, (
        "current kernel does not support head dimension larger than 256."
    )
    rows = (each[0] for each in (q, k, v, g, beta))
    y, state = exactly(
        "gated_delta_rule", *rows, cu_seqlens, scale, initial_state.mT, use_qk_l2norm_in_kernel, g.dim() == 4
    )
    return y[None].to(q.dtype), state.mT.float().contiguous() if output_final_state else None


@at(f"{FLA}.kda")
def chunk_kda(q, k, v, g, beta, **options):
    check_dense(q, k)
    check(g.shape == k.shape, "there is one count of heads")
    y, state = chunk_gated_delta_rule(q, k, v, g, beta, **options)
    return v.contiguous().copy_(y), state


@at(FLA)
def fused_recurrent_gated_delta_rule(
    q, k, v, g, beta=None, scale=None, initial_state=None, inplace_final_state=True, cu_seqlens=None,
    ssm_state_indices=None, *, use_qk_l2norm_in_kernel=False,
):  # fmt: skip
    check(
        initial_state[0].is_contiguous() and (cu_seqlens.diff() == 1).all(), "not a dense pool, or not a step"
    )
    rows, slots = (each[0] for each in (q, k, v, g, beta)), ssm_state_indices.where(ssm_state_indices > 0, -1)
    settings = (scale, use_qk_l2norm_in_kernel, g.dim() == 4)
    y, initial_state.mT[:] = exactly("gated_delta_step", *rows, initial_state.mT, slots, *settings)
    return y[None].to(q.dtype), initial_state


@at(f"{FLA}.kda")
def fused_recurrent_kda(q, k, v, g, beta, use_qk_l2norm_in_kernel=True, **options):
    check(v.shape == k.shape, "the output is made like k")
    return fused_recurrent_gated_delta_rule(
        q, k, v, g, beta, use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel, **options
    )
