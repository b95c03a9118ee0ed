"""The kernels that both contenders test.

Products take 16-bit operands and accumulate in float32, as on an accelerator. torch's own 16-bit products
are so slow on most CPUs that the benchmark would time them and not the harness.
"""

import torch
import torch.nn.functional as F


def linear(x, weight):
    return F.linear(x.float(), weight.float()).to(x.dtype)


def ffn(x, up_weight, down_weight, gate_weight):
    return linear(F.silu(linear(x, up_weight)) * linear(x, gate_weight), down_weight)


def attention(q, k, v, scale, causal):
    return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), scale=scale, is_causal=causal).to(
        q.dtype
    )


def rms_norm(x, weight, eps):
    return F.rms_norm(x, x.shape[-1:], weight, eps)


def rope(x, cos, sin):
    a, b = x.chunk(2, -1)
    cos, sin = cos[:, :, None], sin[:, :, None]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
