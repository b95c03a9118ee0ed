"""Stand-ins for CANN's quantisers and quantised products, from Huawei's manuals and kernel sources."""

import torch
import torch.nn.functional as F

from .cann import (
    FLOATS,
    HALVES,
    check,
    chip,
    contiguous,
    is_310p,
    is_tiled,
    is_transposed,
    kernel,
    one_dtype,
    soc,
)
from .layer_kernels import normalised

FP8 = torch.float8_e4m3fn
E8M0, FP4 = 293, 296  # torch_npu's numbers for these dtypes
FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@kernel(oldest=100)
def npu_format_cast(self, acl_format):
    check(acl_format == 29, "only FRACTAL_NZ is modelled")
    copy = self.clone()
    copy.untyped_storage().fractal_nz = chip.options["ALLOW_INTERNAL_FORMAT"] == b"enable"
    return copy


def _by_row(x, dtype=torch.int8):
    top = 448 if dtype == FP8 else 127
    largest = x.abs().amax(-1)
    scaled = (x * (top / largest[..., None])).nan_to_num(0)
    return scaled.round().to(torch.int8) if top == 127 else scaled.to(dtype), largest / top


@kernel()
def npu_dynamic_quant(input, dst_type):
    one_dtype(HALVES, input)
    check(input.dim() > 1, "x needs two axes")
    check(dst_type in (None, torch.int8) or soc() >= 260, f"dst_type {dst_type}")
    return _by_row(input.float(), dst_type)


@kernel()
def npu_add_rms_norm_dynamic_quant(x1, x2, gamma, epsilon, output_mask):
    dtype = one_dtype(HALVES, x1, x2, gamma)
    check(x1.numel() and x1.dim() > 1 and output_mask == [True, False], "empty, flat, or not modelled")
    total = x1.float() + x2.float()
    codes, scale = _by_row(normalised(total, gamma.float(), epsilon)[0])
    return codes, torch.empty(0), total.to(dtype), scale, torch.empty(0)


@kernel()
def npu_dequant_swiglu_quant(x, activate_left, quant_mode):
    one_dtype(HALVES, x)
    check(x.dim() == 2 and x.shape[1] % 2 == 0, "x is not [T,2H]")
    check(quant_mode == 1, "static quantisation needs quant_scale")
    left, right = x.float().chunk(2, 1)
    return _by_row(F.silu(left) * right if activate_left else F.silu(right) * left)


def _blocks(x, rows, columns):
    """[M,K] as [M/rows,rows,K/columns,columns], padded with zeros."""
    padded = F.pad(x.float(), (0, -x.shape[1] % columns, 0, -len(x) % rows))
    return padded.reshape(len(padded) // rows, rows, -1, columns)


def _spread(scale, rows, columns, shape):
    return scale.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: shape[0], : shape[1]]


@kernel()
def npu_dynamic_block_quant(x, dst_type, row_block_size, col_block_size):
    one_dtype(HALVES, x)
    check(dst_type == FP8 and soc() >= 260, "float8 needs the 950")
    check(row_block_size in (1, 128, 256, 512) and col_block_size in (64, 128, 192, 256), "bad block sizes")
    scale = _blocks(x, row_block_size, col_block_size).abs().amax((1, 3)) / 448
    codes = x.float() / _spread(scale, row_block_size, col_block_size, x.shape)
    return codes.nan_to_num(0).clamp(-448, 448).to(FP8), scale


@kernel(oldest=260)
def npu_dynamic_mx_quant(input, dst_type, scale_alg):
    one_dtype(FLOATS, input)
    check(dst_type == FP8 or (dst_type, scale_alg) == (FP4, 0), "scale_alg 1 is for float8 only")
    largest = _blocks(input, 1, 64).unflatten(3, (2, 32)).abs().amax(-1)[:, 0].double()
    exponent = (
        (largest / 448).log2().ceil() if scale_alg else largest.log2().floor() - (8 if dst_type == FP8 else 2)
    )
    exponent = exponent.nan_to_num(0).clamp(-127, 127)
    scaled = (input.double() / _spread(exponent.flatten(1).exp2(), 1, 32, input.shape)).float()
    if dst_type == FP8:
        return scaled.clamp(-448, 448).to(FP8), (exponent + 127).byte()
    codes = (scaled.abs().clamp_max(6)[..., None] - FP4_VALUES).abs().argmin(-1) + 8 * (scaled < 0)
    return (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), (exponent + 127).byte()


def _values(codes, dtype):
    if dtype != FP4:
        return codes.double()
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(1).long()
    return torch.cat([FP4_VALUES, -FP4_VALUES]).double()[nibbles]


def _block_product(x1, x2, x1_scale, x2_scale, dtypes, scale_dtypes, group_sizes):
    check(soc() >= 260, "blocks of float8 or float4 need the 950")
    for operand, scale in ((x1, x1_scale), (x2, x2_scale)):
        if min(*operand.shape, *scale.shape[:2]) > 1:
            check(
                is_transposed(operand) == (scale.stride(0) < scale.stride(1)), "transposed unlike its scale"
            )
    x, weight = _values(x1, dtypes[0]), _values(x2.t(), dtypes[1])
    scales = x1_scale, x2_scale.transpose(0, 1)
    if group_sizes == [1, 1, 32]:
        check(
            scale_dtypes == (E8M0, E8M0) and x1_scale.shape[1:] == (-(-x.shape[1] // 64), 2), "not MX scales"
        )
        scales = [(each.flatten(1).double() - 127).exp2() for each in scales]
    else:
        check(group_sizes == [1, 128, 128] and x1_scale.dtype == torch.float32, "not G-B quantisation")
    x = x * _spread(scales[0], 1, group_sizes[2], x.shape)
    return (x @ (weight * _spread(scales[1], *group_sizes[1:], weight.shape)).t()).float()


@kernel(oldest=200)
def npu_quant_matmul(
    x1, x2, scale, pertoken_scale, bias, output_dtype, x1_dtype, x2_dtype, pertoken_scale_dtype, scale_dtype,
    group_sizes,
):  # fmt: skip
    check(x1.numel() and x2.numel() and max(x2.shape) <= 65535, "empty or too wide")
    check(bias is None or bias.dtype in (torch.bfloat16, torch.float32), "bad bias dtype")
    if group_sizes:
        check(bias is None or group_sizes[2] == 32, "G-B quantisation takes a bias with int8 only")
        dtypes = (x1_dtype, x2_dtype), (pertoken_scale_dtype, scale_dtype)
        product = _block_product(x1, x2, pertoken_scale, scale, *dtypes, group_sizes)
    else:
        one_dtype([torch.int8, FP8] if soc() >= 260 else [torch.int8], x1, x2)
        check(output_dtype in HALVES and not is_310p(), "pertoken_scale needs a 16-bit output, and no 310P")
        check(scale.shape == x2.shape[1:] and pertoken_scale.shape == x1.shape[:1], "bad scales")
        check(not is_tiled(x2) or min(x2.shape) > 1, "FRACTAL_NZ has no axis of size 1")
        chip.tiled_weights += is_tiled(x2)
        product = (x1.double() @ x2.double()).float() * scale * pertoken_scale[:, None]
    return (product if bias is None else product + bias).to(output_dtype)


_NIBBLES = torch.arange(0, 32, 4, dtype=torch.int32)


@kernel()
def npu_convert_weight_to_int4pack(weight):
    contiguous(weight)
    check(weight.dtype == torch.int32 and weight.shape[1] % 8 == 0, "int32, with a width that 8 divides")
    check(weight.min() >= -8 and weight.max() <= 7, "a value is not in [-8,7]")
    return ((weight.unflatten(1, (-1, 8)) & 15) << _NIBBLES).sum(-1).int()


@kernel()
def npu_weight_quant_batchmatmul(x, weight, antiquant_scale, antiquant_offset, bias, antiquant_group_size):
    dtype = one_dtype(HALVES, x, antiquant_scale, x if antiquant_offset is None else antiquant_offset)
    one_dtype([torch.int8, torch.int32], weight)
    contiguous(bias, *(each for each in (x, weight, antiquant_scale) if not each.t().is_contiguous()))
    if weight.dtype == torch.int32:
        weight = (weight[..., None] << (28 - _NIBBLES) >> 28).flatten(1)
    (inner, width), group = weight.shape, antiquant_group_size
    check(x.numel() and x.shape[1] == inner and 0 < width <= 65535 >= inner, "empty, or bad K or N")
    check(not group or (group % 32 == 0 and group < inner), "bad antiquant_group_size")
    check(antiquant_scale.shape == (-(-inner // (group or inner)), width), "bad antiquant_scale")
    check(bias is None or bias.dtype == (torch.float32 if dtype == torch.bfloat16 else dtype), "bad bias")
    if antiquant_offset is not None:
        weight = weight + _spread(antiquant_offset.float(), group or inner, 1, weight.shape)
    weight = (weight * _spread(antiquant_scale.float(), group or inner, 1, weight.shape)).to(dtype)
    return (x.float() @ weight.float() + (0 if bias is None else bias.float())).to(dtype)
