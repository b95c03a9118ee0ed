"""A stand-in for three releases of vLLM, from their wrappers, op schemas and kernel sources.

Where a real kernel would misread a layout in silence, this one raises.
"""

from types import SimpleNamespace

import torch
import torch.nn.functional as F

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import (
    FLOAT8,
    FLOATS,
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from ..cuda.flash_standin import attend_packed, attend_paged, check_attention, settings
from ..device import device_function
from ..modules import add_module

OLD, MIDDLE, NEW = RELEASES = ("0.6.3", "0.11.0", "0.35.0")
installed = SimpleNamespace(release=NEW)


def check_rows(*tensors):
    check(all(tensor[:1].is_contiguous() for tensor in tensors), "only the first stride is read")


def rms_norm(out, input, weight, epsilon):
    check_dtype(FLOATS, out, input, weight)
    check_dense(out, weight, input if installed.release == OLD else None)
    check(2 <= input.dim() <= 4, "expected rank 2, 3 or 4")
    out.copy_(maths.normalise(input, weight, None, epsilon, centre=False))


def fused_add_rms_norm(input, residual, weight, epsilon):
    check_dtype(FLOATS, input, residual, weight)
    check_dense(residual, weight, input if installed.release == OLD else None)
    check_rows(input.view(-1, input.shape[-1]))
    residual += input
    input.copy_(maths.normalise(residual, weight, None, epsilon, centre=False))


def rotary_embedding(positions, query, key, head_size, cos_sin_cache, is_neox):
    check_indices(positions, dtype=torch.int64)
    check_dense(cos_sin_cache)
    check_last_stride(query, key)
    check(installed.release != OLD or (key is not None and query.dim() == 2), "needs a key, and joined heads")
    check(installed.release == NEW or cos_sin_cache.dtype == query.dtype, "expected scalar type of the query")
    cos, sin = cos_sin_cache[positions].unsqueeze(1).chunk(2, dim=-1)
    for tensor in maths.present(query, key):
        check(len(tensor) == len(positions), "query, key and positions must have the same number of tokens")
        heads = tensor if tensor.dim() == 3 else tensor.unflatten(1, (-1, head_size))
        heads.copy_(maths.turn(heads, cos, sin, not is_neox))


def activation(function, gated):
    def kernel(out, input):
        check_dtype(FLOATS, out, input)
        check_dense(out, input)
        width = out.shape[-1]
        check(input.shape[-1] == width * (1 + gated), "out has the wrong width")
        active = function(input[..., :width].float()).to(out.dtype)
        out.copy_(active * input[..., width:] if gated else active)

    return device_function(kernel)


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def topk_softmax(topk_weights, topk_ids, token_expert_indices, gating_output, renormalize=False):
    check_dtype(FLOATS, gating_output)
    check_dtype([torch.float32], topk_weights)
    check_indices(topk_ids, token_expert_indices)
    check_dense(topk_weights, gating_output)
    weights, experts = maths.route(gating_output, topk_weights.shape[-1], renormalize)
    topk_weights.copy_(weights)
    topk_ids.copy_(experts)


def early_topk_softmax(topk_weights, topk_ids, token_expert_indices, gating_output):
    check_dtype([torch.float32], gating_output)
    topk_softmax(topk_weights, topk_ids, token_expert_indices, gating_output)


def scaled_int8_quant(input):
    check_dense(input)  # the output copies its strides, and must be dense
    codes, scale = maths.quantise(input, torch.int8)
    return codes, scale.reshape(-1, 1), None


def scaled_fp8_quant(input, *, use_per_token_if_dynamic=False):
    assert input.ndim == 2
    check_dense(input)
    rows = input if use_per_token_if_dynamic else input.reshape(1, -1)
    codes, scale = maths.quantise(rows, FLOAT8, smallest_scale=1 / (448 * 512))
    return codes.view(input.shape), scale


def cutlass_scaled_mm_supports_fp8(cuda_device_capability):
    return cuda_device_capability >= 89


def cutlass_scaled_mm(a, b, scale_a, scale_b, out_dtype, bias=None):
    assert out_dtype in HALVES and b.shape[0] % 16 == 0 and b.shape[1] % 16 == 0
    check_dtype([torch.int8, FLOAT8], a, b)
    check_dtype([torch.float32], scale_a, scale_b)
    check_dtype([out_dtype], bias)
    check_dense(scale_a, scale_b, bias)
    check(a.stride(1) == 1 and b.stride(0) == 1, "a must be row-major and b column-major")
    check(all(each % 16 == 0 for each in (a.stride(0), b.stride(1), a.data_ptr(), b.data_ptr())), "alignment")
    capability = torch.cuda.get_device_capability()
    check(a.dtype == FLOAT8 or capability < (10, 0), "Int8 not supported on SM100")
    check(a.dtype != FLOAT8 or capability >= (8, 9), "a must be int8")
    return maths.scaled_product(a, b, scale_a, scale_b, bias, out_dtype)


def check_cache_call(kv_cache_dtype, *scales):
    kind = float if installed.release == OLD else torch.Tensor
    check(
        kv_cache_dtype == "auto" and all(isinstance(each, kind) for each in scales), f"scales must be {kind}"
    )


def check_write(key, value, slot_mapping, kv_cache_dtype, *scales):
    check_cache_call(kv_cache_dtype, *scales)
    check_indices(slot_mapping, dtype=torch.int64)
    check_rows(key, value)


def reshape_and_cache_flash(
    key, value, key_cache, value_cache, slot_mapping, kv_cache_dtype, k_scale, v_scale
):
    check_write(key, value, slot_mapping, kv_cache_dtype, k_scale, v_scale)
    check_rows(key_cache, value_cache)
    check(key_cache.stride(0) == value_cache.stride(0), "the caches' block strides differ")
    maths.write_pages(key_cache, key, slot_mapping)
    maths.write_pages(value_cache, value, slot_mapping)


def by_token(key_cache, value_cache):
    """Views of the split caches with the block's rows second."""
    check_dense(key_cache, value_cache)
    check(key_cache.shape[4] * key_cache.element_size() == 16, "the key cache's last axis must be 16 bytes")
    return key_cache.movedim(3, 1), value_cache.movedim(3, 1)


def reshape_and_cache(key, value, key_cache, value_cache, slot_mapping, kv_cache_dtype, k_scale, v_scale):
    check_write(key, value, slot_mapping, kv_cache_dtype, k_scale, v_scale)
    keys, values = by_token(key_cache, value_cache)
    maths.write_pages(keys, key.unflatten(2, keys.shape[3:]), slot_mapping)
    maths.write_pages(values, value, slot_mapping)


def paged_attention_v1(
    out, query, key_cache, value_cache, num_kv_heads, scale, block_tables, seq_lens, block_size, max_seq_len,
    alibi_slopes, kv_cache_dtype, k_scale, v_scale,
):  # fmt: skip
    check_cache_call(kv_cache_dtype, k_scale, v_scale)
    check_indices(block_tables, seq_lens)
    check_dense(out, alibi_slopes)
    check_rows(query)
    check(block_size in (8, 16, 32), f"Unsupported block size: {block_size}")
    check(query.shape[2] in (32, 64, 80, 96, 112, 120, 128, 192, 256), "Unsupported head size: ")
    keys, values = by_token(key_cache, value_cache)
    check(values.shape[1:3] == (block_size, num_kv_heads), "the sizes do not describe the cache")
    check(bool((seq_lens <= max_seq_len).all()), "max_seq_len is too small")
    rules = (scale, -1, -1, alibi_slopes)
    rows = attend_paged(query[:, None], keys.flatten(3), values, block_tables, seq_lens.tolist(), 8, rules)
    for index, row in enumerate(rows):
        out[index] = row[0]


def flash_attn_varlen_func(
    *, q, k, v, max_seqlen_q, cu_seqlens_q, max_seqlen_k, cu_seqlens_k=None, seqused_k=None,
    softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None, block_table=None,
):  # fmt: skip
    assert (cu_seqlens_k is None) != (seqused_k is None)
    assert installed.release == OLD or block_table is None or seqused_k is not None
    check_attention(q, k, v, len(cu_seqlens_q) - 1, alibi_slopes)
    check(q.shape[-1] % 8 == 0, "the head size must be a multiple of 8")
    uneven = "This flash attention build does not support headdim not being a multiple of 32."
    check(installed.release == NEW or q.shape[-1] % 32 == 0, uneven)
    rules = settings(q, softmax_scale, causal, window_size, alibi_slopes, softcap)
    if block_table is None:
        return attend_packed(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, rules).detach()
    check_indices(cu_seqlens_k, seqused_k)
    check_last_stride(block_table)
    lengths = (cu_seqlens_k.diff() if seqused_k is None else seqused_k).tolist()
    check(max(lengths) <= max_seqlen_k, "max_seqlen_k is too small")
    queries = [q[rows] for rows in maths.spans(cu_seqlens_q, len(q), max_seqlen_q)]
    return torch.cat(attend_paged(queries, k, v, block_table, lengths, 16, rules))


def early_varlen(*, cu_seqlens_k, **others):
    return flash_attn_varlen_func(cu_seqlens_k=cu_seqlens_k, **others)


def compiled_ops():
    """What `torch.ops._C` holds."""
    return SimpleNamespace(
        rms_norm=device_function(rms_norm),
        silu_and_mul=activation(F.silu, gated=True),
        gelu_and_mul=activation(F.gelu, gated=True),
        gelu_tanh_and_mul=activation(tanh_gelu, gated=True),
        gelu_new=activation(tanh_gelu, gated=False),
    )


def install(release):
    installed.release = release
    cached = [reshape_and_cache, reshape_and_cache_flash, *([] if release == NEW else [paged_attention_v1])]
    for function in cached:
        function.__annotations__["k_scale"] = float if release == OLD else torch.Tensor
    others = [rms_norm, fused_add_rms_norm, rotary_embedding, scaled_int8_quant, scaled_fp8_quant]
    others += [cutlass_scaled_mm, cutlass_scaled_mm_supports_fp8]
    ops = {function.__name__: device_function(function) for function in cached + others}
    ops["topk_softmax"] = device_function(topk_softmax if release == NEW else early_topk_softmax)
    varlen = device_function(early_varlen if release == OLD else flash_attn_varlen_func)
    add_module("vllm", __version__=release)
    add_module("vllm._custom_ops", **ops)
    add_module("vllm.vllm_flash_attn", flash_attn_varlen_func=varlen)
    torch.ops._C = compiled_ops()
