"""Stand-ins for CANN's layers and losses, from Huawei's manuals and kernel sources."""

import torch
import torch.distributed as dist
import torch.nn.functional as F

from .cann import FLOATS, HALVES, check, contiguous, is_310p, is_transposed, kernel, one_dtype, soc


def rotary_position_embedding(x, cos, sin, interleave):
    dtype = one_dtype(FLOATS, x, cos, sin)
    batch, seq, heads, size = x.shape
    allowed = [(1, seq, 1, size)] + ([] if interleave else [(batch, seq, 1, size), x.shape])
    check(cos.shape == sin.shape and cos.shape in allowed, f"tables of shape {cos.shape} for BSND")
    check(size % 2 == 0 and size < 896, "D must be even and below 896")
    check((batch * heads if interleave else max(batch, heads)) < 1000, "B or N is too large")
    x = x.float()
    if interleave:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], dim=-1).flatten(3)
    else:
        turned = torch.cat([-x[..., size // 2 :], x[..., : size // 2]], dim=-1)
    return (x * cos.float() + turned * sin.float()).to(dtype)


@kernel(differentiable=True, oldest=100)
def npu_rotary_mul(self, r1, r2, rotary_mode):
    check(rotary_mode in ("half", "interleave"), f"rotary_mode {rotary_mode}")
    check(soc() >= 220 or (rotary_mode == "half" and self.shape[3] == 128), "not built for this chip")
    return rotary_position_embedding(self, r1.to(self.dtype), r2.to(self.dtype), rotary_mode == "interleave")


def _gelu(x, approximate):
    check(approximate in ("none", "tanh"), f"approximate {approximate}")
    return F.gelu(x.float().contiguous(), approximate=approximate)


PLAIN = {"relu": F.relu, "silu": F.silu, "gelu": lambda x: _gelu(x, "tanh")}
GATED = {"reglu": PLAIN["relu"], "swiglu": PLAIN["silu"], "geglu": PLAIN["gelu"]}


@kernel()
def npu_ffn(x, weight1, weight2, activation, bias1, bias2, inner_precise):
    dtype = one_dtype(HALVES, x, weight1, weight2)
    contiguous(bias1, bias2)
    for bias, weight in ((bias1, weight1), (bias2, weight2)):
        wanted = torch.float32 if dtype == torch.bfloat16 else torch.float16
        check(bias is None or (bias.dtype == wanted and bias.shape == weight.shape[1:]), "bad bias")
    check(x.shape[-1] == len(weight1) == weight2.shape[1] < 65536 > len(weight2), "K1 must equal N2")
    check(dtype == torch.float16 or not inner_precise, "bfloat16 needs inner_precise 0")
    inner = x.float() @ weight1.float() + (0 if bias1 is None else bias1.float())
    if activation in GATED:
        check(inner_precise == 1 and weight1.shape[1] == 2 * len(weight2), "bad gated call")
        left, right = inner.half().float().chunk(2, dim=-1)
        inner = left * GATED[activation](right)
    else:
        check(activation in PLAIN and weight1.shape[1] == len(weight2), "bad plain call")
        inner = PLAIN[activation](inner)
    return (inner.to(dtype).float() @ weight2.float() + (0 if bias2 is None else bias2.float())).to(dtype)


@kernel(differentiable=True)
def npu_swiglu(self, dim):
    contiguous(self)
    check(self.numel() and self.shape[dim] % 2 == 0, "empty, or of odd width")
    a, b = self.float().chunk(2, dim)
    return (F.silu(a) * b).to(one_dtype(FLOATS, self))


@kernel(differentiable=True, oldest=200)
def npu_geglu(self, dim, approximate, activate_left):
    left, right = self.float().chunk(2, dim)
    active = _gelu(left if activate_left else right, ("none", "tanh")[approximate])
    return (active * (right if activate_left else left)).to(one_dtype(FLOATS, self)), active.to(self.dtype)


@kernel(differentiable=True, oldest=100)
def npu_gelu(self, approximate):
    return _gelu(self, approximate).to(one_dtype(FLOATS, self))


def layer_norm(x, shape, weight, bias, eps):
    """aclnnLayerNorm works in float32, whereas torch's CPU kernel sums its gradients in 16 bits."""
    dtype = one_dtype(FLOATS, x, weight, bias)
    check(shape == x.shape[-1:], "the stand-in normalises the last axis only")
    x = x.float()
    centred = x - x.mean(-1, keepdim=True)
    return (normalised(centred, weight.float(), eps)[0] + bias.float()).to(dtype)


def normalised(x, gamma, epsilon):
    check(gamma.shape == x.shape[-1:], "gamma does not have x's trailing shape")
    rstd = (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()
    return (x * rstd * gamma.float()).to(gamma.dtype), rstd.detach()


@kernel(differentiable=True, oldest=100)
def npu_rms_norm(self, gamma, epsilon):
    one_dtype(FLOATS, self, gamma)
    check(2 <= self.dim() <= 8, "x must have 2 to 8 axes")
    check(not is_310p() or self.shape[-1] * self.element_size() >= 32, "the last axis is under 32 bytes")
    return normalised(self.float(), gamma, epsilon)


@kernel(oldest=200)
def npu_add_rms_norm(x1, x2, gamma, epsilon):
    dtype = one_dtype(FLOATS, x1, x2, gamma)
    check(x1.numel() and x1.shape == x2.shape, "empty or unequal operands")
    total = x1.float() + x2.float()
    return *normalised(total, gamma, epsilon), total.to(dtype)


@kernel(differentiable=True, oldest=100)
def npu_scaled_masked_softmax(x, mask, scale):
    check(x.dim() == 4 and all(32 <= size <= 4096 and size % 32 == 0 for size in x.shape[2:]), "bad H or W")
    check(mask.dtype == torch.bool, "the mask must be bool")
    return (x.float() * scale).masked_fill(mask, -10000).softmax(-1).to(one_dtype(FLOATS, x))


@kernel(differentiable=True)
def npu_cross_entropy_loss(input, target, reduction, ignore_index, label_smoothing):
    dtype = one_dtype(FLOATS, input)
    rows, classes = input.shape
    check(0 < rows <= 200000 and target.dtype == torch.int64 and ignore_index < classes, "bad arguments")
    check(0 <= label_smoothing < 1 and not (label_smoothing and input.requires_grad), "bad label_smoothing")
    log_prob, counts = input.float().log_softmax(-1), target != ignore_index
    loss = -log_prob.gather(1, (target * counts)[:, None])[:, 0]
    if label_smoothing:
        loss = (1 - label_smoothing) * loss - label_smoothing * log_prob.mean(-1)
    loss = torch.where(counts, loss, 0)
    if reduction != "none":
        loss = loss.sum(0, keepdim=True) / (counts.sum() if reduction == "mean" else 1)
    return loss.to(dtype), log_prob.to(dtype), torch.empty(0), torch.empty(0)


@kernel()
def npu_gemma_rms_norm(self, gamma, epsilon):
    dtype = one_dtype(FLOATS, self, gamma)
    contiguous(self, gamma)
    check(self.numel(), "x is empty")
    y, rstd = normalised(self.float(), 1 + gamma.float(), epsilon)
    return y.to(dtype), rstd


@kernel()
def npu_clipped_swiglu(x, alpha, limit, bias, interleaved):
    contiguous(x)
    check(x.dim() > 1 and x.shape[-1] % 2 == 0, "x needs two axes, and an even width")
    a, b = (x[..., ::2].float(), x[..., 1::2].float()) if interleaved else x.float().chunk(2, -1)
    a = a.clamp_max(limit)
    return (a * torch.sigmoid(alpha * a) * (b.clamp(-limit, limit) + bias)).to(one_dtype(FLOATS, x))


@kernel()
def npu_qkv_rms_norm_rope_cache(
    qkv, q_gamma, k_gamma, cos, sin, index, q_out, k_cache, v_cache, qkv_size, head_nums, epsilon, cache_mode
):
    dtype = one_dtype(HALVES, qkv, q_gamma, k_gamma, cos, sin, q_out, k_cache, v_cache)
    batch, seq, heads, size = qkv_size
    check(size == 128 and cache_mode == "PA_NZ" and sum(head_nums) == heads, "D must be 128, in PA_NZ")
    check(cos.shape == sin.shape == (batch * seq, size) and index.dtype == torch.int64, "bad tables or index")
    blocks, _, block, _ = k_cache.shape
    check(k_cache.shape[1::2] == (head_nums[1] * size // 16, 16) and block % 16 == 0, "bad cache shape")
    check(blocks >= -(-seq // block) * batch, "too few blocks")
    q, k, v = qkv.view(1, -1, heads, size).split(head_nums, 2)
    tables = cos.float()[None, :, None], sin.float()[None, :, None]
    q, k = (
        rotary_position_embedding(normalised(x.float(), gamma.float(), epsilon)[0], *tables, False).to(dtype)
        for x, gamma in ((q, q_gamma), (k, k_gamma))
    )
    q_out.copy_(q[0].flatten(1))
    for cache, rows in ((k_cache, k), (v_cache, v)):
        cache[index // block, :, index % block] = rows.reshape(len(index), -1, 16)
    return (torch.empty((), dtype=dtype),) * 3


def _logits(x, weight):
    one_dtype(HALVES, x, weight)
    check(x.shape[1] == weight.shape[1] <= 65534, "bad inner width")
    return x.float() @ weight.float().t()


_BITS = 1 << torch.arange(8)


@kernel()
def npu_fused_linear_online_max_sum(input, weight, target, vocab_start_index, vocab_end_index):
    check(0 <= vocab_start_index <= vocab_end_index < vocab_start_index + len(weight), "bad vocabulary")
    logits = _logits(input, weight)
    peak = logits.amax(-1)
    shifted = logits - peak[:, None]
    outside = (target < vocab_start_index) | (target > vocab_end_index)
    local = (target - vocab_start_index).masked_fill(outside, 0)
    predicted = shifted.gather(1, local[:, None])[:, 0].masked_fill(outside, 0)
    bits = (F.pad(outside, (0, -len(outside) % 8), value=True).view(-1, 8) * _BITS).sum(-1).byte()
    return peak, shifted.exp().sum(-1), predicted, bits, local, torch.empty(0)


@kernel()
def npu_fused_cross_entropy_loss_with_max_sum(logits_max, sum_exp_logits, predicted_logits):
    one_dtype([torch.float32], logits_max, sum_exp_logits, predicted_logits)
    return sum_exp_logits.log() - predicted_logits, torch.empty(0)


@kernel()
def npu_fused_linear_cross_entropy_loss_with_max_sum_backward(
    grad, input, weight, target_mask, masked_target, logits_max, sum_exp_logits
):
    check(
        len(weight) >= 128 and (grad.dtype, grad.shape) == (torch.float32, input.shape[:1]), "bad V or grad"
    )
    inside = (target_mask[:, None] & _BITS == 0).flatten()[: len(grad)]
    slope = (_logits(input, weight) - logits_max[:, None]).exp() / sum_exp_logits[:, None]
    slope[torch.arange(len(grad)), masked_target] -= inside.float()
    slope *= grad[:, None]
    return (slope @ weight.float()).to(input.dtype), (slope.t() @ input.float()).to(input.dtype)


@kernel()
def npu_mm_reduce_scatter_base(self, x2, hcom, world_size):
    dtype = one_dtype(HALVES, self, x2)
    check(hcom == f"communicator of rank {dist.get_rank()}", "no such communicator")
    check(world_size == dist.get_world_size() and world_size in (2, 4, 8), "bad world_size")
    check(256 <= len(x2) < 65535 and len(self) % world_size == 0, "bad k or m")
    check(self.is_contiguous() or not is_transposed(self), "x1 may not be transposed")
    total = self.float() @ x2.float()
    dist.all_reduce(total)
    return total.chunk(world_size)[dist.get_rank()].to(dtype)
