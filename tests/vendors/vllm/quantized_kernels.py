"""The stand-in for vLLM's quantisers and its products of quantised matrices."""

# ruff: noqa: N803 (vLLM's names)

from types import SimpleNamespace

import torch
import torch.nn.functional as F

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import FLOAT8, HALVES, check, check_dense, check_dtype, check_last_stride
from .library import BOTH, LAYERS, OPS, RELEASES, at, check_aligned, check_rows, exactly, generation

UTILS = f"{LAYERS}.quantization.utils"
MARLIN = f"{UTILS}.marlin_utils"
FLOORS = {FLOAT8: 1 / (448 * 512), torch.int8: 0.0}


@at(f"{UTILS}.int8_utils", "per_token_quant_int8")
def quantise_rows(x):
    return maths.quantise(x, torch.int8)


@at(OPS, releases=RELEASES)
def scaled_int8_quant(input):
    check_dense(input)  # the output copies its strides, and must be dense
    return *quantise_rows(input), None


@at(OPS, releases=RELEASES, builds=BOTH)
def scaled_fp8_quant(input, *, use_per_token_if_dynamic=False):
    assert input.ndim == 2
    check_last_stride(input)
    rows = input if use_per_token_if_dynamic else input.reshape(1, -1)
    codes, scale = maths.quantise(rows, FLOAT8, FLOORS[FLOAT8])
    return codes.view(input.shape), scale


@at(f"{UTILS}.fp8_utils")
def per_token_group_quant_fp8(x, group_size, *, use_ue8m0=None):
    assert x.shape[-1] % group_size == 0 and x.stride(-1) == 1 and use_ue8m0 is not None
    groups = x.float().unflatten(-1, (-1, group_size))
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    scales = scales.double().log2().ceil().exp2().float() if use_ue8m0 else scales
    return (groups / scales).clamp(-448, 448).flatten(-2).to(FLOAT8), scales[..., 0]


@at(f"{UTILS}.mxfp8_utils")
def _mxfp8_e4m3_quantize_triton(x):
    groups = x.double().unflatten(-1, (-1, 32))
    exponents = (groups.abs().amax(-1, keepdim=True) / 448).log2().ceil().clamp(-127, 127)
    return (groups / exponents.exp2()).flatten(-2).to(FLOAT8), (exponents[..., 0] + 127).to(torch.uint8)


@at(OPS)
def scaled_fp4_quant(input, input_global_scale, is_sf_swizzled_layout=True):
    check_dtype(HALVES, input)
    check_dense(input)
    check(generation() >= 10 and not is_sf_swizzled_layout, "no such kernel, or not modelled")
    blocks = input.float().unflatten(-1, (-1, 16))
    scales = (blocks.abs().amax(-1) / 6 * input_global_scale).clamp(max=448).to(FLOAT8)
    units = (blocks * (input_global_scale / scales.float()).nan_to_num(posinf=0)[..., None]).flatten(-2)
    codes = torch.bucketize(units.abs(), torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])) + 8 * (
        units < 0
    )
    return (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8), scales


@at(OPS)
def rms_norm_dynamic_per_token_quant(input, weight, epsilon, quant_dtype, scale_ub=None, residual=None):
    check_dense(weight, residual)
    check_rows(input)
    total = input.float() + residual.float()
    residual.copy_(total)
    rows = maths.normalise(total, weight, None, epsilon, centre=False).to(input.dtype)
    return maths.quantise(rows, quant_dtype, FLOORS[quant_dtype])


@at(OPS)
def silu_and_mul_per_block_quant(input, group_size, quant_dtype):
    check_dtype(HALVES, input)
    check_dense(input)
    check(group_size in (64, 128) and input.dim() == 2, "Unsupported group size")
    gate, up = input.float().chunk(2, -1)
    codes, scales = maths.quantise(
        (F.silu(gate) * up).unflatten(1, (-1, group_size)), quant_dtype, FLOORS[quant_dtype]
    )
    return codes.flatten(1), scales[..., 0]


at(OPS, "cutlass_scaled_mm_supports_fp8", releases=RELEASES)(lambda capability: capability >= 89)
at(OPS, "cutlass_scaled_mm_supports_block_fp8")(lambda capability: capability >= 90)
at(OPS, "cutlass_scaled_mm_supports_fp4")(lambda capability: capability >= 100)
at(OPS, "cutlass_group_gemm_supported")(lambda capability: 90 <= capability < 110)


@at(OPS, releases=RELEASES)
def cutlass_scaled_mm(a, b, scale_a, scale_b, out_dtype, bias=None):
    assert out_dtype in HALVES and b.shape[0] % 16 == 0 and b.shape[1] % 16 == 0
    check_dtype([torch.int8, FLOAT8], a, b)
    check_dtype([torch.float32], scale_a, scale_b)
    check_dtype([out_dtype], bias)
    check(a.stride(1) == 1 and b.stride(0) == 1, "a must be row-major and b column-major")
    check(a.stride(0) % 16 == b.stride(1) % 16 == 0, "a row does not start on a 16-byte boundary")
    check_aligned(a, b)
    if generation() >= 9:
        check(a.is_contiguous() and b.T.is_contiguous(), "CUTLASS 3.x scaled_mm requires packed operands")
    check(a.dtype == FLOAT8 or generation() < 10, "Int8 not supported on SM100")
    check(a.dtype != FLOAT8 or torch.cuda.get_device_capability() >= (8, 9), "a must be int8")
    if scale_a.numel() in (1, len(a)) and scale_b.numel() in (1, b.shape[1]):
        check_dense(scale_a, scale_b, bias)
        return maths.scaled_product(a, b, scale_a.view(-1, 1), scale_b.view(1, -1), bias, out_dtype)
    check(bias is None, "Bias not yet supported blockwise scaled_mm")
    check_dense(scale_a.T, scale_b.T)
    return w8a8_triton_block_scaled_mm(a, b.T, scale_a, scale_b.T, [128, 128], out_dtype)


@at(f"{UTILS}.fp8_utils")
def w8a8_triton_block_scaled_mm(A, B, As, Bs, block_size, output_dtype=torch.float16):
    assert A.is_contiguous() and block_size == [128, 128]
    return exactly("block_scaled_linear", A, B, As, Bs, "fp8", output_dtype).to(output_dtype)


@at(f"{LAYERS}.quantization.compressed_tensors.triton_scaled_mm")
def triton_scaled_mm(input, weight, scale_a, scale_b, out_dtype, bias=None):
    assert input.numel() and weight.numel()
    check_dense(input, weight.T, scale_a, scale_b, bias)
    return maths.scaled_product(input, weight, scale_a.view(-1, 1), scale_b.view(1, -1), bias, out_dtype)


@at(f"{UTILS}.nvfp4_utils")
def swizzle_blockscale(scale):
    """Not the real order. It only shows whether a scale has come this way."""
    assert scale.dtype == FLOAT8
    return scale.view(torch.uint8).flip(0, 1).view(FLOAT8)


@at(OPS)
def cutlass_scaled_fp4_mm(a, b, block_scale_a, block_scale_b, alpha, out_dtype, bias=None):
    check_dense(a, b)
    check(a.shape[1] % 16 == 0 == len(b) % 32, "Expected k and n to be divisible by 32")
    check(bias is None or generation() >= 12, "The nvfp4 mm bias epilogue is not supported")
    scales = map(swizzle_blockscale, (block_scale_a, block_scale_b))
    return exactly("block_scaled_linear", a, b, *scales, "nvfp4", out_dtype, bias, alpha).to(out_dtype)


@at(OPS)
def cutlass_moe_mm(
    out_tensors, a_tensors, b_tensors, a_scales, b_scales, expert_offsets, problem_sizes, a_strides,
    b_strides, c_strides, per_act_token, per_out_ch,
):  # fmt: skip
    check_dtype([FLOAT8], a_tensors, b_tensors)
    check_dtype([torch.int64], expert_offsets, a_strides, b_strides, c_strides)
    check_dtype([torch.int32], problem_sizes)
    check_dense(a_tensors, b_tensors.mT, a_scales, b_scales, problem_sizes)
    check(len(a_tensors) and per_act_token and per_out_ch, "No input A tensors provided.")
    for expert, (start, (m, n, k)) in enumerate(zip(expert_offsets, problem_sizes.tolist(), strict=True)):
        check((a_strides[expert], b_strides[expert], c_strides[expert]) == (k, k, n), "the strides")
        rows, scales = slice(start, start + m), (a_scales[start : start + m], b_scales[expert])
        out_tensors[rows] = maths.scaled_product(
            a_tensors[rows], b_tensors[expert], *scales, None, out_tensors.dtype
        )


# Marlin's orders are not modelled. Each of these reverses its operand, and the product undoes that.
at(MARLIN, "marlin_permute_bias")(lambda s: s.flip(0))
at(f"{MARLIN}_fp4", "mxfp4_marlin_process_scales")(
    lambda marlin_scales: marlin_scales.to(torch.float8_e8m0fnu)
)
at("vllm.scalar_type", "scalar_types")(SimpleNamespace(uint4=(4, None), uint4b8=(4, 8), uint8b128=(8, 128)))


@at(OPS)
def gptq_marlin_repack(b_q_weight, size_k, size_n, num_bits):
    check_dtype([torch.int32], b_q_weight)
    check_dense(b_q_weight)
    check(b_q_weight.shape == (size_k * num_bits // 32, size_n), "Shape mismatch")
    shifts = torch.arange(0, 32, num_bits)[:, None]  # the first code of a word is in its lowest bits
    return (b_q_weight[:, None] >> shifts & 2**num_bits - 1).flatten(0, 1).flip(0)


@at(MARLIN)
def marlin_permute_scales(s, size_k, size_n, group_size):
    check(s.shape == (size_k // group_size, size_n), "Shape mismatch")
    return s.flip(0)


@at(MARLIN)
def marlin_zero_points(zp, size_k, size_n, num_bits):
    check(zp.shape == (size_k, size_n), "Shape mismatch")
    return zp.flip(0)


def marlin(input, values, scales, bias):
    check(input.stride(1) == 1 and input.stride(0) % 8 == 0, "A.stride(0) must divisible by 8")
    check_aligned(input)
    group = len(values) // len(scales)
    check(len(values) % 128 == 0 == values.shape[1] % 64 and group in (32, 64, 128, len(values)), "no kernel")
    out = input.double() @ (values * scales.double().repeat_interleave(group, 0)).flip(0)
    return (out if bias is None else out + bias.flip(0)).to(input.dtype)


@at(MARLIN)
def apply_gptq_marlin_linear(
    input, weight, weight_scale, weight_zp, workspace, wtype, output_size_per_partition,
    input_size_per_partition, bias=None,
):  # fmt: skip
    check(weight.shape == (input_size_per_partition, output_size_per_partition), "Shape mismatch")
    zero = wtype[1] or weight_zp.repeat_interleave(len(weight) // len(weight_zp), 0)
    return marlin(input, weight - zero, weight_scale, bias)


@at(f"{MARLIN}_fp4")
def apply_fp4_marlin_linear(
    input, weight, weight_scale, weight_global_scale, workspace, size_n, size_k, bias=None
):
    check_dtype([torch.bfloat16], input)
    check(weight.shape == (size_k, size_n) and weight_scale.dtype == torch.float8_e8m0fnu, "not mxfp4")
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return marlin(input, torch.cat([magnitudes, -magnitudes])[weight], weight_scale, bias)
