"""Stand-ins for CANN's other kernels, from Huawei's manuals and kernel sources."""

import torch
import torch.nn.functional as F

from .cann import FLOATS, HALVES, check, contiguous, is_310p, kernel, one_dtype, soc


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
    return (_normalised(centred, weight.float(), eps)[0] + bias.float()).to(dtype)


def _normalised(x, gamma, epsilon):
    check(gamma.shape == x.shape[-1:], "gamma does not have x's trailing shape")
    rstd = (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()
    return (x * rstd * gamma.float()).to(gamma.dtype), rstd.detach()


@kernel(differentiable=True, oldest=100)
def npu_rms_norm(self, gamma, epsilon):
    one_dtype(FLOATS, self, gamma)
    check(2 <= self.dim() <= 8, "x must have 2 to 8 axes")
    check(not is_310p() or self.shape[-1] * self.element_size() >= 32, "the last axis is under 32 bytes")
    return _normalised(self.float(), gamma, epsilon)


@kernel(oldest=200)
def npu_add_rms_norm(x1, x2, gamma, epsilon):
    dtype = one_dtype(FLOATS, x1, x2, gamma)
    check(x1.numel() and x1.shape == x2.shape, "empty or unequal operands")
    total = x1.float() + x2.float()
    return *_normalised(total, gamma, epsilon), total.to(dtype)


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
def npu_dynamic_quant(input, dst_type):
    one_dtype(HALVES, input)
    check(input.dim() > 1, "x needs two axes")
    check(dst_type in (None, torch.int8) or soc() >= 260, f"dst_type {dst_type}")
    top = 448 if dst_type == torch.float8_e4m3fn else 127
    largest = input.float().abs().amax(-1)
    scaled = (input.float() * (top / largest[..., None])).nan_to_num(0)
    return scaled.round().to(torch.int8) if top == 127 else scaled.to(dst_type), largest / top


@kernel(oldest=200)
def npu_quant_matmul(x1, x2, scale, pertoken_scale, bias, output_dtype):
    one_dtype([torch.int8, torch.float8_e4m3fn] if soc() >= 260 else [torch.int8], x1, x2)
    check(x1.numel() and x2.numel() and max(x2.shape) <= 65535, "empty or too wide")
    check(output_dtype in HALVES and not is_310p(), "pertoken_scale needs a 16-bit output, and no 310P")
    check(scale.shape == x2.shape[1:] and pertoken_scale.shape == x1.shape[:1], "bad scales")
    check(bias is None or bias.dtype in (torch.bfloat16, torch.float32), "bad bias dtype")
    product = (x1.double() @ x2.double()).float() * scale * pertoken_scale[:, None]
    return (product if bias is None else product + bias).to(output_dtype)


def grouped_matmul(x, weight, group_list, are_counts):
    dtype = one_dtype(FLOATS, x, weight)
    check(
        x.dim() == 2 and weight.dim() == 3 and x.shape[1] == weight.shape[1], "x·weight is not [M,K]·[E,K,N]"
    )
    check(x.is_contiguous() or x.stride(0) != 1, "x may not be transposed")
    check(max(weight.shape[1:]) < 65536 and len(weight) <= 1024, "too wide, or too many groups")
    check(group_list.dtype == torch.int64 and group_list.shape == weight.shape[:1], "bad group_list")
    sizes = group_list if are_counts else group_list.diff(prepend=group_list.new_zeros(1))
    check(sizes.min() >= 0 and sizes.sum() == len(x), "group_list does not cover x")
    groups = zip(x.float().split(sizes.tolist()), weight.float(), strict=True)
    return torch.cat([rows @ matrix for rows, matrix in groups]).to(dtype)


@kernel(oldest=200)
def npu_grouped_matmul(x, weight, group_list, split_item, group_type, group_list_type):
    check(len(x) == len(weight) == 1 and split_item in (2, 3) and group_type == 0, "not the MoE form")
    check(not is_310p() or (x[0].dtype == torch.float16 and weight[0].shape[2] % 16 == 0), "not on a 310P")
    return [grouped_matmul(x[0], weight[0], group_list, group_list_type == 1)]
