"""A stand-in for torch's quantised and grouped products on CUDA, from the checks in their entry points."""

import torch
import torch.nn.functional as F

from . import arithmetic as maths
from .arithmetic import FLOAT8, HALVES, check, check_dense, check_dtype

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def fp4_values(packed):
    codes = (
        torch.stack([packed.view(torch.uint8) % 16, packed.view(torch.uint8) // 16], -1).flatten(-2).long()
    )
    return E2M1[codes % 8] * (1 - 2 * (codes // 8))


def read_tiles(scales, rows, blocks):
    """Bytes [rows, blocks], from cuBLAS's order for scales."""
    across = -(-blocks // 4)
    check(
        scales.numel() == -(-rows // 128) * across * 512,
        "For Blockwise scaling, the scales have a wrong size",
    )
    check_dense(scales)
    row, block = torch.arange(rows)[:, None], torch.arange(blocks)
    place = (row // 128 * across + block // 4) * 512 + row % 32 * 16 + row % 128 // 32 * 4 + block % 4
    return scales.view(torch.uint8).flatten()[place]


def tile_scaled(codes, scales, width):
    """The values of codes [rows, K], in float64. Blocks of 32 have e8m0 scales, and those of 16 float8."""
    values = codes.double() if codes.dtype == FLOAT8 else fp4_values(codes).double()
    raw = read_tiles(scales, len(values), -(-values.shape[1] // width))
    steps = (
        raw.view(FLOAT8).double() if width == 16 else (2 ** (raw.double() - 127)).where(raw < 255, torch.nan)
    )
    return block_scaled(values, steps, 1, width)


def block_scaled(codes, scales, height, width):
    row, column = torch.arange(len(codes))[:, None], torch.arange(codes.shape[1])
    return codes.double() * scales[row // height, column // width]


def check_operands(a, b, multiple):
    check_dense(a, b.mT)
    check(a.data_ptr() % 16 == b.data_ptr() % 16 == 0, "expected data_ptr to be aligned to 16 bytes")
    check(all(size % multiple == 0 for size in b.shape[-2:]), f"K and N must be multiples of {multiple}")


def check_bias(bias, out_dtype):
    check(bias is None or out_dtype in HALVES, "Bias is not supported when out_dtype is set to Float32")
    check_dtype([out_dtype], bias)
    check_dense(bias)


def int_mm(a, b):
    check_dtype([torch.int8], a, b)
    check_operands(a, b, 8)
    check(len(a) > 16, "self.size(0) needs to be greater than 16")
    return (a.double() @ b.double()).int()


def scaled_mm(a, b, scale_a, scale_b, bias=None, scale_result=None, out_dtype=None):
    check_dtype([FLOAT8], a, b)
    check_operands(a, b, 16)
    check_dense(scale_a, scale_b)
    check(scale_a.shape == (len(a), 1) and scale_b.shape == (1, b.shape[1]), "Invalid scaling configuration.")
    if out_dtype not in HALVES:
        raise ValueError("Only bf16 and fp16 high precision output types are supported for row-wise scaling.")
    check_bias(bias, out_dtype)
    return maths.scaled_product(a, b, scale_a, scale_b, bias, out_dtype)


def scaled_mm_v2(a, b, scale_a, recipe_a, swizzle_a, scale_b, recipe_b, swizzle_b, bias, out_dtype, *_):
    check_operands(a, b, 16)
    check_bias(bias, out_dtype)
    recipes = [[F.ScalingType(each).name for each in recipe] for recipe in (recipe_a, recipe_b)]
    if recipes == [["BlockWise1x128"], ["BlockWise128x128"]]:
        check(torch.cuda.get_device_capability() == (9, 0), "DeepSeek-style scaling only supported for SM90")
        (first,), (second,), blocks = scale_a, scale_b, -(-a.shape[1] // 128)
        check(len(a) % 4 == 0, "CUBLAS_STATUS_NOT_SUPPORTED")
        check(first.shape == (len(a), blocks) and first.T.is_contiguous(), "scale_a's shape or strides")
        check(second.shape == (blocks + -blocks % 4, -(-b.shape[1] // 128)), "scale_b's shape")
        check_dense(second.T)
        y = block_scaled(a, first, 1, 128) @ block_scaled(b.T, second.T, 128, 128).T
    else:
        check(torch.cuda.get_device_capability() >= (10, 0), "CUBLAS_STATUS_NOT_SUPPORTED")
        known = (["BlockWise1x32"], ["BlockWise1x16"], ["BlockWise1x16", "TensorWise"])
        check(recipes[0] == recipes[1] and recipes[0] in known, "Invalid scaling configuration.")
        check(
            swizzle_a[0] == swizzle_b[0] == F.SwizzleType.SWIZZLE_32_4_4.value, "the scales must be swizzled"
        )
        width = int(recipes[0][0][-2:])
        check_dtype([FLOAT8 if width == 16 else torch.float8_e8m0fnu], scale_a[0], scale_b[0])
        check_dtype([torch.float4_e2m1fn_x2, *[FLOAT8] * (width == 32)], a, b)
        y = tile_scaled(a, scale_a[0], width) @ tile_scaled(b.T, scale_b[0], width).T
        for factor in (*scale_a[1:], *scale_b[1:]):
            y = y * factor
    return (y if bias is None else y + bias).to(out_dtype)


def groups_of(rows, offs):
    maths.check_indices(offs)
    check(len(offs) < 1024, "Can't process more than 1024 groups")
    return rows.tensor_split(offs.tolist())[:-1]  # rows past the last offset are ignored


def grouped_mm(a, b, offs=None):
    check_dtype([torch.bfloat16], a, b)
    check_operands(a, b, 8)
    pairs = zip(groups_of(a.float(), offs), b.float(), strict=True)
    y = torch.cat([rows @ matrix for rows, matrix in pairs]).bfloat16()
    if y.requires_grad:
        y.register_hook(lambda upstream: check_operands(upstream, b, 8))
    return y.clone()


def scaled_grouped_mm(a, b, scale_a, scale_b, offs=None, bias=None, scale_result=None, out_dtype=None):
    check_dtype([FLOAT8], a, b)
    check_operands(a, b, 16)
    check_dense(scale_a, scale_b)
    check(scale_a.shape == a.shape[:1] and scale_b.shape == (len(b), b.shape[2]), "the scales' shapes")
    check(out_dtype == torch.bfloat16, "Only bf16 high precision output types are supported for grouped gemm")
    groups = zip(groups_of(a, offs), b, groups_of(scale_a[:, None], offs), scale_b, strict=True)
    return torch.cat([maths.scaled_product(*each, None, out_dtype) for each in groups])


def convert_weight_to_int4pack(weight, inner_k_tiles):
    check_dtype([torch.uint8], weight)
    check_dense(weight)
    check(inner_k_tiles in (2, 4, 8) and weight.shape[1] % (8 * inner_k_tiles) == 0, "K is not whole tiles")
    return weight.view(torch.int32).reshape(len(weight) // 8, -1, 32, inner_k_tiles // 2).clone()


def weight_int4pack_mm(x, packed, group_size, scales_and_zeros):
    check_dtype([torch.bfloat16], x, scales_and_zeros)
    check_dense(x, scales_and_zeros)
    check(group_size in (32, 64, 128, 256), "qGroupSize")
    pairs = packed.view(torch.uint8).reshape(8 * len(packed), -1)
    codes = torch.stack([pairs // 16, pairs % 16], -1).flatten(1).float()
    check(scales_and_zeros.shape == (x.shape[1] // group_size, len(codes), 2), "qScaleAndZeros' shape")
    scales, zeros = scales_and_zeros.float().repeat_interleave(group_size, 0).unbind(-1)
    return (x.float() @ ((codes.T - 8) * scales + zeros).bfloat16().float()).bfloat16()


def weight_int8pack_mm(x, weight, scales):
    check_dtype([torch.int8], weight)
    check(scales.shape == weight.shape[:1], "scale must be 1D")
    return x.float() @ weight.float().T * scales.float()


ATEN_OPS = {
    "_int_mm": int_mm,
    "_scaled_mm": scaled_mm,
    "_scaled_mm_v2": scaled_mm_v2,
    "_grouped_mm": grouped_mm,
    "_scaled_grouped_mm": scaled_grouped_mm,
    "_convert_weight_to_int4pack": convert_weight_to_int4pack,
    "_weight_int4pack_mm": weight_int4pack_mm,
    "_weight_int8pack_mm": weight_int8pack_mm,
}
