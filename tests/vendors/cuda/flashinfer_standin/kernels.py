"""Norms, activations, sampling and the recurrent layers."""

from itertools import pairwise

import torch
import torch.nn.functional as F

from ..arithmetic import (
    FLOATS,
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
    normalise,
    present,
    turn,
)
from ..graphs import launch


def check_rows(*tensors):
    check_last_stride(*tensors)
    for each in tensors:
        check(each.dim() == 2 and each.data_ptr() % 16 == 0, "Misaligned Tensor data")
        check(
            each.is_contiguous() or each.stride(0) % 8 == 0,
            "the row stride must be a multiple of the vector width",
        )


def norms(prefix, offset):
    def rmsnorm(input, weight, eps=1e-6):
        check_rows(input, weight[None])
        check_dtype(HALVES, input, weight)
        return normalise(input, weight.float() + offset, None, eps, False).to(input.dtype)

    def fused_add_rmsnorm(input, residual, weight, eps=1e-6):
        check_rows(input, residual, weight[None])
        check_dtype(HALVES, input, residual, weight)
        total = input.float() + residual.float()
        residual.copy_(total)
        input.copy_(normalise(total, weight.float() + offset, None, eps, False))

    for function in (rmsnorm, fused_add_rmsnorm):
        function.__name__ = prefix + function.__name__
        yield launch(function)


@launch
def layernorm(input, gemma, beta, eps=1e-6):
    check_rows(input, gemma[None], beta[None])
    check_dtype([torch.bfloat16], input)
    check_dtype([torch.float32], gemma, beta)
    return normalise(input, gemma, beta, eps, True).bfloat16()


def gated(name, activation):
    def function(input):
        check_dtype(HALVES, input)
        check_dense(input)
        gate, up = input.float().chunk(2, -1)
        return (activation(gate) * up).to(input.dtype)

    function.__name__ = f"{name}_and_mul"
    return launch(function)


@launch
def apply_rope_with_cos_sin_cache(positions, query, key, head_size, cos_sin_cache, is_neox=True):
    check(cos_sin_cache.dtype == torch.float32, "cos_sin_cache should be float32")
    check_dtype(HALVES, query, key)
    check_last_stride(query, key)
    check_dense(positions, cos_sin_cache)
    check(
        len(positions) == len(query) == len(key) and query.shape[-1] % head_size == 0, "the operands' shapes"
    )
    cos, sin = cos_sin_cache[positions][:, None].chunk(2, -1)
    return tuple(turn(each, cos, sin, not is_neox) for each in (query, key))


def check_logits(logits, *settings):
    check(logits.dim() == 2, "logits must be a 2D tensor")
    check_dtype(FLOATS, logits)
    check_dense(logits, *settings)


@launch
def softmax(logits, temperature=None):
    temperature = torch.as_tensor(1.0 if temperature is None else temperature).float()
    check_logits(logits, temperature)
    return (logits.float() * (1 / temperature).where(temperature != 0, 0).reshape(-1, 1)).softmax(-1)


@launch
def top_k(input, k, sorted=False):
    check_logits(input)
    values, indices = input.topk(k)
    return (values, indices) if sorted else (values.flip(1), indices.flip(1))


@launch
def top_k_mask_logits(logits, top_k):
    check_logits(logits, top_k)
    least = logits.sort(descending=True).values.gather(
        1, top_k.long().clamp(max=logits.shape[1])[:, None] - 1
    )
    return logits.masked_fill(logits < least, -torch.inf)


@launch
def top_p_renorm_probs(probs, top_p):
    check_logits(probs, top_p)
    ranked = probs.sort(descending=True).values
    count = (ranked.cumsum(1) < top_p[:, None]).sum(1, keepdim=True).clamp(max=probs.shape[1] - 1)
    kept = probs.where(probs >= ranked.gather(1, count), 0)
    return kept / kept.sum(1, keepdim=True)


@launch
def sampling_from_probs(probs, *, seed=None, offset=None):
    check_logits(probs)
    generator = None if seed is None or offset is None else torch.Generator().manual_seed(seed + offset)
    return torch.multinomial(probs, 1, generator=generator)[:, 0].int()


@launch
def chunk_gated_delta_rule(
    q, k, v, g=None, beta=None, scale=None, initial_state=None, output_final_state=False, cu_seqlens=None,
    use_qk_l2norm_in_kernel=False,
):  # fmt: skip
    """g is the decay itself, and a state is [V,K]."""
    check_dense(q, k, v, g, beta, initial_state, cu_seqlens)
    check_dtype(HALVES, q, k, v)
    check_dtype([torch.float32], g, beta, initial_state)
    check(q.shape[2] == v.shape[2] == 128, "DSL kernel only supports D=128")
    if use_qk_l2norm_in_kernel:
        q, k = (
            (x.float() * (x.float().square().sum(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)
            for x in (q, k)
        )
    q, k = (x.float().repeat_interleave(v.shape[1] // x.shape[1], 1) for x in (q, k))
    y = torch.empty_like(v)
    states = (
        torch.zeros(len(cu_seqlens) - 1, v.shape[1], 128, 128)
        if initial_state is None
        else initial_state.clone()
    )
    for state, run in zip(states, pairwise(cu_seqlens.tolist()), strict=True):
        for t in range(*run):
            state *= g[t, :, None, None]
            state += beta[t, :, None, None] * (v[t, :, :, None] - state @ k[t, :, :, None]) * k[t, :, None]
            y[t] = scale * (state @ q[t, :, :, None])[..., 0]
    return (y, states) if output_final_state else y


@launch
def selective_state_update(
    state, x, dt, a, b, c, d, z=None, dt_bias=None, dt_softplus=False, state_batch_indices=None
):
    check_dense(state, x, b, c, state_batch_indices)
    check_dtype(HALVES, x, b, c)
    check_dtype(FLOATS, dt, d, dt_bias)
    check(
        a.stride() == (1, 0, 0) and all(each.stride()[-2:] == (1, 0) for each in present(dt, d, dt_bias)),
        "must be broadcasted",
    )
    step = dt.float() if dt_bias is None else dt.float() + dt_bias
    step = (F.softplus(step) if dt_softplus else step)[..., None]
    b, c = (each.float().repeat_interleave(x.shape[1] // each.shape[1], 1)[:, :, None] for each in (b, c))
    slots = state_batch_indices.long()
    new = state[slots] * (step * a).exp() + step * x[..., None] * b
    state[slots[slots != -1]] = new[slots != -1]
    return ((new * c).sum(-1) + d * x).to(x.dtype)


def convolve(x, weight, conv_state, bounds, slots, resumed, bias):
    check(torch.cuda.get_device_capability() in ((10, 0), (10, 3)), "does not support compute capability")
    check_dtype([torch.bfloat16], x, conv_state)
    check_last_stride(x)
    check_dense(weight, bias, resumed)
    check_indices(slots)
    check(weight.shape[1] == 4 and 1 in conv_state.stride()[1:], "the taps or the state's layout")
    y = torch.zeros_like(x)
    for index, (start, end) in enumerate(pairwise(bounds)):
        if (slot := int(slots[index])) != -1 and end > start:
            history = (
                conv_state[slot]
                if resumed is not None and resumed[index]
                else torch.zeros_like(conv_state[slot])
            )
            line = torch.cat([history, x[start:end].T], 1)
            sums = (line.float().unfold(1, 4, 1) * weight.float()[:, None]).sum(-1).T
            y[start:end], conv_state[slot] = F.silu(sums if bias is None else sums + bias), line[:, -3:]
    return y


@launch
def causal_conv1d_fn(x, weight, conv_state, cu_seqlens, cache_indices, has_initial_state=None, *, bias=None):
    check_indices(cu_seqlens)
    return convolve(x, weight, conv_state, cu_seqlens.tolist(), cache_indices, has_initial_state, bias)


@launch
def causal_conv1d_update(x, weight, conv_state, state_indices, *, bias=None):
    return convolve(x, weight, conv_state, range(len(x) + 1), state_indices, torch.ones(len(x)), bias)


EXPORTS = {
    "flashinfer": (
        *norms("", 0),
        *norms("gemma_", 1),
        layernorm,
        gated("silu", F.silu),
        gated("gelu", F.gelu),
        gated("gelu_tanh", lambda x: F.gelu(x, approximate="tanh")),
        apply_rope_with_cos_sin_cache,
        softmax,
        top_k,
        top_k_mask_logits,
        top_p_renorm_probs,
        sampling_from_probs,
        chunk_gated_delta_rule,
    ),
    "flashinfer.mamba": (selective_state_update, causal_conv1d_fn, causal_conv1d_update),
}
