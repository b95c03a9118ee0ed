"""A stand-in for torch_mlu_ops, from its 1.3 manual and its 1.12 docstrings, and for vLLM's wrappers.

Required arguments are positional only: their names vary between releases.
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
from ..device import device_function
from ..modules import add_module

installed = SimpleNamespace(release=(1, 12))
MODES = {"relu": F.relu, "silu": F.silu, "gelu": F.gelu}


def is_manual_release():
    return installed.release == (1, 3)


def check_float8(dtype):
    check(dtype != FLOAT8 or torch.mlu.get_device_properties(0).major >= 6, "CNNL_STATUS_ARCH_MISMATCH")


def matmul(a, b, /, bias=None):
    check_dtype(FLOATS, a, b, bias)
    check_dense(a, b, bias)
    check(a.dim() == b.dim() == 2 and a.shape[1] == b.shape[1], "a must be (m, k) and b (n, k)")
    out = a.float() @ b.float().T
    return (out if bias is None else out + bias.float()).to(a.dtype)


def ffn(x, up, up_bias, down, down_bias, gate, gate_bias, act_mode, /):
    check(x.dim() == 3 and act_mode in MODES, "input must be 3-D, with relu, gelu or silu")
    check_dense(x)
    rows = x.flatten(0, 1)
    inner = MODES[act_mode](matmul(rows, up, up_bias).float()).to(x.dtype)
    if gate is not None:
        inner = inner * matmul(rows, gate, gate_bias)
    return matmul(inner, down, down_bias).view(x.shape)


def group_gemm(a, b, m_list, expand_idx, c, alpha, beta, max_m, /):
    check_indices(m_list)
    check(expand_idx is c is alpha is beta is None and max_m >= m_list.max(), "max_m is too small")
    check_dense(a, b)
    return torch.cat([matmul(*pair) for pair in zip(a.split(m_list.tolist()), b, strict=True)])


def active(x, act_mode, is_gated, /, *, high_precision=False, gelu_approximate="none"):
    check_dtype(FLOATS, x)
    check_dense(x)
    check(act_mode in ("silu", "gelu"), f"act_mode {act_mode}")
    first = x[..., : x.shape[-1] // (1 + is_gated)].float()
    out = F.silu(first) if act_mode == "silu" else F.gelu(first, approximate=gelu_approximate)
    return (out * x[..., first.shape[-1] :].float() if is_gated else out).to(x.dtype)


def early_active(x, act_mode, is_gated, /):
    return active(x, act_mode, is_gated)


def fused_norm(centre):
    def norm(x, residual, gamma, beta, bias, eps, store_output_before_norm, /):
        check_dtype(HALVES if is_manual_release() else FLOATS, x, residual, gamma, beta, bias)
        check(x.dim() == 3 or not is_manual_release(), "input must be (batch, seq, hidden)")
        check_last_stride(x, residual)
        check_dense(gamma, beta, bias)
        total = sum(each.float() for each in maths.present(x, bias, residual))
        y = maths.normalise(total, gamma, beta, eps, centre).to(x.dtype)
        stored = total.flatten(0, 1) if is_manual_release() else total
        return (y, stored.to(x.dtype)) if store_output_before_norm else y

    return norm


def apply_rotary(x, sin, cos, position_ids, cu_seqlens, interleaved, discrete, dynamic_ntk, max_seqlen, /):
    check_dtype(HALVES if is_manual_release() else FLOATS, x, sin, cos)
    check_last_stride(x, sin, cos)
    batch, length, _, head_size = x.shape
    check(position_ids is cu_seqlens is None and not discrete and max_seqlen == length, "not pad mode")
    check(2 <= head_size <= 256 and batch <= 10240, "the head size or the batch is out of range")
    check(sin.shape[:-2] == cos.shape[:-2] == ((batch,) if dynamic_ntk else ()), "the tables' shape")
    width = sin.shape[-1]
    lead = x[..., :width].float()
    # Each channel meets its partner in the pair, negated for the first of the two.
    channel = torch.arange(width)
    partner = channel ^ 1 if interleaved else (channel + width // 2) % width
    mixed = lead[..., partner] * (channel - partner).sign()
    x[..., :width] = lead * cos[..., :length, None, :].float() + mixed * sin[..., :length, None, :].float()
    return x.flatten(0, 1) if is_manual_release() else x


def flash_attention(
    q, k, v, out, cu_q, cu_k, slopes, bias, max_q, max_k, scale, causal, left=-1, right=-1, /
):
    check_dtype(FLOATS, q, k, v, out, bias)
    check_dtype([torch.float32], slopes)
    check_last_stride(q, k, v)
    check_dense(out, slopes, bias)
    check(q.dim() == (4 if cu_q is None else 3), "packed tensors need cu_seq_lens, padded ones none")
    batch = len(q) if cu_q is None else len(cu_q) - 1
    check(bias is None or bias.shape == (batch, q.shape[-2], max_q, max_k), "attn_bias' shape")
    rules = (scale, left, 0 if causal else right, slopes, 0.0)
    if cu_q is None:
        check(installed.release >= (1, 12), "only packed sequences are documented")
        return out.copy_(maths.attend(q, k, v, *rules, bias))
    pairs = zip(maths.spans(cu_q, len(q), max_q), maths.spans(cu_k, len(k), max_k), strict=True)
    for row, (rows, keys) in enumerate(pairs):
        out[rows] = maths.attend(q[rows], k[keys], v[keys], *rules, None if bias is None else bias[row])
    return None


def single_query_cached_kv_attn(
    q, k_cache, v_cache, out, tables, lengths, k_scale, v_scale, slopes, most, left, right, scale, /
):
    check_dtype(FLOATS, q, k_cache, v_cache, out)
    check_indices(tables, lengths)
    check_dense(k_cache, v_cache, out, slopes)
    check_last_stride(q)
    batch, _, heads, _ = q.shape
    check(k_scale is v_scale is None and right == -1, "windows_size_right must be -1")
    check(k_cache.shape[2] in (1, 2, 4, 8, 16, 32, 64), "block_size")
    check(
        heads // k_cache.shape[1] <= (256 if q.dtype == torch.bfloat16 else 128), "too many heads in a group"
    )
    check(slopes is None or slopes.shape == (batch, heads), "alibi_slopes must be (batch, head_num_q)")
    for row, length in enumerate(lengths.tolist()):
        check(not 0 < most < length, "max_context_len is too small")
        k, v = (maths.read_pages(cache.movedim(2, 1), tables[row], length) for cache in (k_cache, v_cache))
        out[row] = maths.attend(q[row], k, v, scale, left, 0, None if slopes is None else slopes[row])


def reshape_paged_cache(k, v, k_cache, v_cache, slot_mapping, /):
    check_dtype(FLOATS, k, v, k_cache, v_cache)
    check_indices(slot_mapping)
    check_dense(k_cache, v_cache, k[:1], v[:1])
    for tokens, cache in ((k, k_cache), (v, v_cache)):
        maths.write_pages(cache.movedim(2, 1), tokens, slot_mapping)


def moe_softmax_topk(logits, topk, /, *, normalize=False):
    check_dtype(FLOATS, logits)
    check_dense(logits)
    return maths.route(logits, topk, normalize)


def scaled_quantize(x, /, *, quant_type=torch.int8, quant_mode="dynamic_per_token"):
    check_dtype(FLOATS, x)
    check_last_stride(x)
    check_float8(quant_type)
    check(quant_mode == "dynamic_per_token", "a static mode needs a scale")
    codes, scale = maths.quantise(x, quant_type)
    return codes, scale.squeeze(-1)


def per_token_smooth_quantize(x, smooth, /):
    check(smooth.dtype == torch.float32 and smooth.shape == x.shape[-1:], "smooth must be float32 (C)")
    check_dense(x, smooth)
    return scaled_quantize(x.float() * smooth)


def quantised_product(a, b, a_scale, b_scale, dtype, bias):
    check_dense(a, b, a_scale, b_scale, bias)
    check_dtype([torch.float32], a_scale, b_scale)
    check_dtype([dtype], bias)
    check(a_scale.shape == a.shape[:1] and b_scale.shape == b.shape[:1], "the scales must be (M) and (N)")
    return maths.scaled_product(a, b.T, a_scale[:, None], b_scale, bias, dtype)


def scaled_matmul(a, b, a_scale, b_scale, output_dtype, /, bias=None):
    check_dtype([torch.int8, FLOAT8], a, b)
    check_float8(a.dtype)
    check(output_dtype in HALVES, "output_dtype must be half or bfloat16")
    return quantised_product(a, b, a_scale, b_scale, output_dtype, bias)


def smooth_quant_matmul(a, a_scale, b, b_scale, dtype, /, bias=None):
    check_dtype([torch.int8], a, b)
    return quantised_product(a, b, a_scale, b_scale, dtype, bias)


def named(*functions, **renamed):
    members = {function.__name__: function for function in functions} | renamed
    return {name: device_function(function) for name, function in members.items()}


ATTENTION = named(
    flash_attention, single_query_cached_kv_attn, reshape_paged_cache, fused_rms_norm=fused_norm(centre=False)
)
COMMON = ATTENTION | named(matmul, group_gemm, moe_softmax_topk, fused_layer_norm=fused_norm(centre=True))
EARLY = named(per_token_smooth_quantize, smooth_quant_matmul, active=early_active)
LATE = named(scaled_quantize, scaled_matmul)

TMO, PLUGIN, FORK = "torch_mlu_ops", "vllm_mlu._mlu_ops", "vllm._mlu_ops"
# Name: the library's release, then the modules that import, each with its members.
GENERATIONS = {
    "tmo-1.12": (
        (1, 12),
        {TMO: COMMON | LATE | named(apply_rotary, active) | {"__version__": "1.12.1+torch2.11.0"}},
    ),
    "tmo-1.3": ((1, 3), {TMO: COMMON | EARLY | named(apply_rotary, ffn) | {"__version__": "1.3.2"}}),
    "plugin": ((1, 6), {PLUGIN: COMMON | EARLY | LATE | named(rotary_embedding=apply_rotary)}),
    "fork": ((1, 2), {FORK: ATTENTION | named(ffn)}),
}


def install(generation):
    installed.release, modules = GENERATIONS[generation]
    for name, members in modules.items():
        add_module(name, **members)
