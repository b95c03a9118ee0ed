"""The stand-in for what only vLLM's CPU build has."""

import functools
from types import SimpleNamespace

import torch

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import check, check_dense, check_dtype, check_indices, check_last_stride
from .attention_kernels import attend_each, decode, sequences
from .expert_kernels import run_experts
from .library import COMPILED, CPU, at, check_rows, exactly
from .recurrent_kernels import chunk_gated_delta_rule
from .sampling_kernels import gumbel_sample

cpu_op = functools.partial(at, "vllm._cpu_ops", builds=CPU)
in_backend = functools.partial(at, "vllm.v1.attention.backends.cpu_attn", builds=CPU)
HEAD_SIZES = [32, 64, 80, 96, 112, 128, 160, 192, 224, 256, 512]

in_backend("CPUAttentionBackend")(SimpleNamespace(get_supported_head_sizes=lambda: HEAD_SIZES))
cpu_op("gumbel_sample_cpu")(gumbel_sample)
cpu_op("_supports_onednn")(True)


@in_backend()
def _get_attn_isa(dtype, block_size, head_size=None):
    return "vec16" if head_size % 32 or block_size % 32 else "vec"


def by_token(cache, is_key):
    """A block of keys holds each channel's tokens side by side."""
    blocks, heads, block, head_size = cache.shape
    check(head_size in HEAD_SIZES and block % 16 == 0, "Unsupported CPU attention configuration")
    return (cache.view(blocks, heads, head_size, block).mT if is_key else cache).transpose(1, 2)


@cpu_op()
def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, slot_mapping, isa):
    check_last_stride(key, value)
    check_indices(slot_mapping, dtype=torch.int64)
    maths.write_pages(by_token(key_cache, True), key, slot_mapping)
    maths.write_pages(by_token(value_cache, False), value, slot_mapping)


@cpu_op()
def cpu_attn_get_scheduler_metadata(
    num_reqs, num_heads, num_kv_heads, head_dim, seq_lens, dtype, query_start_loc, causal,
    sliding_window_size, isa, enable_kv_split,
):  # fmt: skip
    return num_reqs, num_heads, num_kv_heads, head_dim, causal, sliding_window_size


@cpu_op()
def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, causal, alibi_slopes,
    sliding_window, block_table, softcap, scheduler_metadata, s_aux,
):  # fmt: skip
    planned = (len(seq_lens), query.shape[1], key_cache.shape[1], query.shape[2], causal, sliding_window)
    check(scheduler_metadata == planned, "the schedule is another call's")
    check(causal or alibi_slopes is None, "the bias would be signed")
    check_last_stride(query, alibi_slopes, s_aux)
    keys = sequences(by_token(key_cache, True), block_table, seq_lens)
    values = sequences(by_token(value_cache, False), block_table, seq_lens)
    options = {"alibi_slopes": alibi_slopes, "softcap": softcap or None, "sinks": s_aux}
    if keys:
        output[:] = attend_each(
            query, query_start_loc, keys, values, scale, causal, [sliding_window - 1] * 2, **options
        )[0]


@at(COMPILED, "mla_decode_kvcache", builds=CPU)
@cpu_op()
def mla_decode_kvcache_cpu(out, query, kv_cache, scale, block_tables, seq_lens):
    check((query.shape[2], out.shape[2], kv_cache.shape[1]) == (576, 512, 16), "Unsupported block size")
    check_rows(query, kv_cache)
    check_dense(block_tables)
    rows = kv_cache.unsqueeze(2)
    out[:] = decode(query, rows, rows[..., :512], block_tables, seq_lens, scale)[0]


@at(COMPILED, "dynamic_scaled_int8_quant", builds=CPU)
@cpu_op()
def onednn_scaled_int8_quant(input):
    check_last_stride(input)
    return *maths.quantise(input, torch.int8), None


@cpu_op()
def create_onednn_mm(weight):
    return weight.clone()


@cpu_op()
def onednn_mm(dnnl_handler, x, bias):
    check_last_stride(x, bias)
    return exactly("linear", x, dnnl_handler.T, bias).to(x.dtype)


@cpu_op()
def create_onednn_scaled_mm(weight, weight_scales, output_type, dynamic_quant, use_azp):
    check(weight.stride(0) == 1 and dynamic_quant and not use_azp, "not column-major, or not modelled")
    check_dense(weight_scales)
    return weight.clone(), weight_scales.clone()


@cpu_op()
def onednn_scaled_mm(dnnl_handler, x, output, input_scale, input_zp, input_zp_adj, bias):
    check_dtype([torch.int8], x)
    check_dense(x, output, input_scale, bias)
    weight, scales = dnnl_handler
    return output.copy_(maths.scaled_product(x, weight, input_scale[:, None], scales, bias, output.dtype))


@cpu_op()
def cpu_prepack_moe_weight(weight, isa):
    check_dense(weight)
    check(weight.shape[1] % 32 == 0, "output_size % 32 == 0")
    return weight.flip(1)


@cpu_op()
def cpu_fused_moe(out, input, w13, w2, w13_bias, w2_bias, topk_weights, topk_ids, act, isa):
    check((topk_ids >= 0).all() and w13.shape[1] % 64 == 0, "an id is out of range, or a tile is not whole")
    out[:] = run_experts(input, w13.flip(1), w2.flip(1), w13_bias, w2_bias, topk_weights, topk_ids, act)


@cpu_op()
def chunk_gated_delta_rule_cpu(
    query, key, value, g, beta, initial_state, output_final_state, cu_seqlens, head_first,
    use_qk_l2norm_in_kernel, initial_state_indices,
):  # fmt: skip
    check_dtype([torch.bfloat16], query, beta)
    check_dense(g, beta, initial_state)
    check(not head_first and query.shape[3] == value.shape[3] in (64, 128), "Unexpected head dim size")
    states = initial_state.mT  # the kernel multiplies w @ state, so its memory is [K,V]
    y, states[initial_state_indices] = chunk_gated_delta_rule(
        query, key, value, g, beta, query.shape[3] ** -0.5, states[initial_state_indices], True,
        cu_seqlens=cu_seqlens, use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel,
    )  # fmt: skip
    return y, initial_state
