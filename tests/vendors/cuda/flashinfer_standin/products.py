"""Matrix products, experts and quantisers."""

import enum

import torch
import torch.nn.functional as F

from ..arithmetic import FLOAT8, FLOATS, HALVES, check, check_dense, check_dtype, check_indices
from ..gemm_standin import E2M1, block_scaled, check_operands, tile_scaled
from ..graphs import launch

ActivationType = enum.IntEnum("ActivationType", {"Swiglu": 3, "Geglu": 4, "GegluTanh": 8})


def check_blackwell():
    check(torch.cuda.get_device_capability() >= (10, 0), "does not support compute capability")


@launch
def mm_bf16(a, b):
    check_dtype([torch.bfloat16], a, b)
    check_operands(a, b, 8)
    return (a.float() @ b.float()).bfloat16()


class SegmentGEMMWrapper:
    def __init__(self, float_workspace_buffer):
        pass

    @launch
    def run(self, x, weights, batch_size, weight_column_major, *, seg_indptr=None):
        weights = weights.mT if weight_column_major else weights
        check_dtype(HALVES, x, weights)
        check_operands(x, weights, 8)
        check_indices(seg_indptr, dtype=torch.int64)
        check(len(seg_indptr) == batch_size + 1, "seg_indptr's length")
        groups = zip(x.float().split(seg_indptr.diff().tolist()), weights.float(), strict=True)
        return torch.cat([rows @ matrix for rows, matrix in groups]).to(x.dtype)


@launch
def fused_topk_deepseek(
    scores, bias, n_group, topk_group, topk, routed_scaling_factor, topk_values, topk_indices
):
    check_dense(scores, bias, topk_values)
    check_dtype(FLOATS, scores, bias, topk_values)
    check_indices(topk_indices)
    size = scores.shape[1] // n_group
    fits = size <= 384 if n_group == 1 else size <= 32 and size * topk_group <= 128
    if not fits or topk > min(8, topk_group * n_group):
        raise ValueError("Invalid configuration")
    chances = scores.float().sigmoid()
    ranks = (chances + bias).unflatten(1, (n_group, size))
    if n_group > 1:
        dropped = ranks.topk(2).values.sum(-1).argsort(descending=True)[:, topk_group:]
        ranks = ranks.scatter(1, dropped[..., None].expand(-1, -1, size), -torch.inf)
    topk_indices.copy_(ids := ranks.flatten(1).topk(topk).indices)
    chosen = chances.gather(1, ids)
    topk_values.copy_(chosen * routed_scaling_factor / (chosen.sum(1, keepdim=True) + 1e-20))


@launch
def cutlass_fused_moe(
    input, token_selected_experts, token_final_scales, fc1_expert_weights, fc2_expert_weights, output_dtype,
    quant_scales, fc1_expert_biases=None, fc2_expert_biases=None, *, swiglu_alpha=None, swiglu_beta=None,
    swiglu_limit=None, output=None, activation_type=ActivationType.Swiglu,
):  # fmt: skip
    """The first half of fc1's rows is the linear one."""
    check_dtype(
        [output_dtype], input, fc1_expert_weights, fc2_expert_weights, fc1_expert_biases, fc2_expert_biases
    )
    check_dtype([torch.float32], token_final_scales, swiglu_alpha, swiglu_beta, swiglu_limit)
    check_indices(token_selected_experts)
    check_dense(token_final_scales, fc1_expert_weights, fc1_expert_biases, fc2_expert_biases, output)
    check_operands(input, fc2_expert_weights.mT, 8)
    check((fc1_expert_biases is None) == (fc2_expert_biases is None), "bad optional access")
    total = torch.zeros(input.shape)
    for expert, (first, second) in enumerate(
        zip(fc1_expert_weights.float(), fc2_expert_weights.float(), strict=True)
    ):
        tokens, slots = (token_selected_experts == expert).nonzero().unbind(1)
        biases = [0 if each is None else each[expert] for each in (fc1_expert_biases, fc2_expert_biases)]
        linear, gate = (input[tokens].float() @ first.T + biases[0]).to(output_dtype).float().chunk(2, 1)
        if swiglu_alpha is not None:
            limit = swiglu_limit[expert]
            gate, linear = gate.minimum(limit), linear.clamp(-limit, limit) + swiglu_beta[expert]
            active = gate * (swiglu_alpha[expert] * gate).sigmoid()
        elif activation_type == ActivationType.Swiglu:
            active = F.silu(gate)
        else:
            active = F.gelu(gate, approximate="none" if activation_type == ActivationType.Geglu else "tanh")
        rows = (active * linear).to(output_dtype).float() @ second.T + biases[1]
        total.index_add_(0, tokens, rows * token_final_scales[tokens, slots, None])
    return [output.copy_(total)]


@launch
def fp8_blockscale_gemm_sm90(input, weight, input_scale=None, weight_scale=None):
    check(torch.cuda.get_device_capability() == (9, 0), "fp8_blockscale_gemm_sm90 is only supported on SM90")
    check_dtype([FLOAT8], input, weight)
    check_dense(input, weight, weight_scale)
    (rows, width), columns = input.shape, len(weight)
    check(width % 128 == columns % 64 == 0, "K must be divisible by 128, and N by 64")
    check(weight_scale.shape == (-(-columns // 128), width // 128), "weight_scale shape mismatch")
    # It takes the pointer alone.
    scales = input_scale.as_strided((rows, width // 128), (1, rows + -rows % 4))
    return (block_scaled(input, scales, 1, 128) @ block_scaled(weight, weight_scale, 128, 128).T).bfloat16()


@launch
def gemm_fp8_nt_groupwise(a, b, a_scale, b_scale, scale_major_mode=None, *, out_dtype=torch.bfloat16):
    check_blackwell()
    check_dense(a, b, a_scale, b_scale)
    check(scale_major_mode in ("MN", "K"), "scale_major_mode is required in CUTLASS")
    a_scale, b_scale = (each if scale_major_mode == "K" else each.T for each in (a_scale, b_scale))
    return (block_scaled(a, a_scale, 1, 128) @ block_scaled(b, b_scale, 128, 128).T).to(out_dtype)


@launch
def mm_mxfp8(a, b, a_descale, b_descale, *, out_dtype=torch.bfloat16):
    check_blackwell()
    check_operands(a, b, 32)
    check_dtype([torch.uint8], a_descale, b_descale)
    check(a_descale.dim() == b_descale.dim() == 1, "2D linear scales are not supported")
    if min(b.shape) < 128:
        raise ValueError("MXFP8 requires n >= 128 and k >= 128 for CUTLASS MXFP8.")
    return (tile_scaled(a, a_descale, 32) @ tile_scaled(b.T, b_descale, 32).T).to(out_dtype)


@launch
def mm_fp4(
    a, b, a_descale, b_descale, alpha=None, out_dtype=torch.bfloat16, *, block_size=16, use_nvfp4=True
):
    check_blackwell()
    check_operands(a, b, 16)
    check_dtype([torch.uint8], a, b)
    check(block_size == (16 if use_nvfp4 else 32), "nvfp4 has blocks of 16, and mxfp4 of 32")
    check(alpha.dtype == torch.float32 and alpha.numel() == 1, "alpha must be a float scalar")
    return (alpha * tile_scaled(a, a_descale, block_size) @ tile_scaled(b.T, b_descale.T, block_size).T).to(
        out_dtype
    )


def blocks_of(input, width, is_swizzled):
    check_blackwell()
    check_dtype(HALVES, input)
    check_dense(input)
    check(input.shape[1] % width == 0 and not is_swizzled, "not modelled")
    blocks = input.double().unflatten(1, (-1, width))
    return blocks, blocks.abs().amax(-1)


def rounded_up(scales):
    """As e8m0, and as a value."""
    exponents = scales.log2().ceil().clamp_min(-127)
    return (exponents + 127).nan_to_num(255).to(torch.uint8), 2**exponents


@launch
def mxfp8_quantize(input, is_sf_swizzled_layout=True):
    blocks, peaks = blocks_of(input, 32, is_sf_swizzled_layout)
    scales, steps = rounded_up(peaks / 448)
    return (blocks / steps[..., None]).flatten(1).to(FLOAT8), scales.flatten()


@launch
def fp4_quantize(input, global_scale=None, sf_vec_size=16, sf_use_ue8m0=False, is_sf_swizzled_layout=True):
    blocks, peaks = blocks_of(input, sf_vec_size, is_sf_swizzled_layout)
    if sf_use_ue8m0:
        scales, steps = rounded_up(peaks / 6)
    else:
        scales = (global_scale * peaks / 6).clamp(max=448).to(FLOAT8)
        steps = scales.double() / global_scale
    values = (blocks / steps[..., None]).where(steps[..., None] != 0, 0).flatten(1)
    codes = (values.abs().clamp(max=6)[..., None] - E2M1).abs().argmin(-1) + 8 * (values < 0)
    return (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8), scales.view(torch.uint8)


EXPORTS = {
    "flashinfer": (
        mm_bf16,
        SegmentGEMMWrapper,
        ActivationType,
        cutlass_fused_moe,
        mxfp8_quantize,
        fp4_quantize,
    ),
    "flashinfer.fused_moe": (fused_topk_deepseek,),
    "flashinfer.gemm": (fp8_blockscale_gemm_sm90, gemm_fp8_nt_groupwise, mm_mxfp8, mm_fp4),
}
