"""Faults in the quantised products: how codes and scales are read, and how sums are kept."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import Planter, is_short, misreading
from .._shared.tensors import through
from .._shared.types import HALVES, Change
from ..reduced.kernels import fp8_product
from .kernels import CORRECT, E4M3

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
BLOCK, WEIGHT_ONLY, GROUPED = "block_scaled_linear", "weight_only_linear", "scaled_grouped_linear"


def of(*formats: str) -> Callable[[Any], bool]:
    return lambda case: case.format in formats


def misreads(op: str, operand: str, name: str, change: Change, **declared: Any) -> None:
    catalogue.fault(op, name, **declared)(misreading(CORRECT[op], operand, change))


def swapped(codes: Tensor) -> Tensor:
    return codes << 4 | codes >> 4


def in_column_order(x: Tensor) -> Tensor:
    return x.reshape(x.shape[::-1]).T


def first_column(x: Tensor) -> Tensor:
    return x[:, :1].expand_as(x)


def repeating_after(rows: int, x: Tensor) -> Tensor:
    return x[torch.arange(len(x)) % rows]


def late_last_column(x: Tensor) -> Tensor:
    return torch.cat([x[:, :-1], x[:, -2:-1]], 1) if x.shape[1] > 1 else x


def without_subnormals(codes: Tensor) -> Tensor:
    return (codes.float() * (codes.float().abs() >= 2.0**-6)).to(E4M3)


def narrow_sums(dtype: torch.dtype, x: Tensor, weight: Tensor) -> Tensor:
    total, size = torch.zeros(len(x), len(weight)), max(16, x.shape[1] // 512)
    for left, right in zip(x.split(size, 1), weight.split(size, 1), strict=True):
        total = stored(total + left @ right.T, dtype)
    return total


def lost_part(x: Tensor, weight: Tensor) -> Tensor:
    """K is split in four parts of whole tiles, and the rest is lost."""
    used = x.shape[1] // 512 * 512
    return x[:, :used] @ weight[:, :used].T


for op in (BLOCK, WEIGHT_ONLY, GROUPED):
    for name in HALVES:
        catalogue.fault(op, f"sums are held in {name}", dtypes=[name])(
            partial(CORRECT[op], product=partial(narrow_sums, getattr(torch, name)))
        )
    catalogue.fault(op, "split K loses its remainder", when=over("in_features", 4096, 512))(
        partial(CORRECT[op], product=lost_part)
    )
    common.result_through_bfloat16(op)
    common.grid_ends(op, "out_features", -1, 4096 if op == GROUPED else 1024)
    common.grid_ends(op, "tokens", 0, 512)
for op in (BLOCK, WEIGHT_ONLY):
    plant.misled(
        op, "the path for one row drops the bias", lambda true: {"bias": None}, when=lambda c: c.tokens == 1
    )
    misreads(
        op, "bias", "each part of a split K adds the bias", lambda b: 2 * b, when=over("in_features", 4096)
    )
for op in (BLOCK, GROUPED):
    catalogue.fault(
        op, "13-bit sums that it does not declare", dtypes=["float32"], when=of("fp8", "float8_e4m3fn")
    )(partial(CORRECT[op], product=partial(fp8_product, run=128)))
    misreads(op, "x", "subnormal codes are read as 0", without_subnormals, when=of("fp8", "float8_e4m3fn"))

block = partial(misreads, BLOCK)
block("weight", "the weight's nibbles change places", swapped, when=of("mxfp4", "nvfp4"))
block(
    "x",
    "the code 0.5 is read as 0",
    lambda c: c & ~((c & 7 == 1).byte() + (c & 112 == 16).byte() * 16),
    when=of("mxfp4", "nvfp4"),
)
for scale in ("x_scale", "weight_scale"):
    block(scale, f"{scale} is read column by column", in_column_order)
    block(scale, f"{scale} never moves along K", first_column)
    block(scale, f"{scale} repeats after 128 rows", partial(repeating_after, 128), when=of("mxfp4", "nvfp4"))
block(
    "weight_scale", "all outputs take the first block's scales", partial(repeating_after, 1), when=of("fp8")
)
block(
    "x_scale",
    "a short last block takes the scale before it",
    late_last_column,
    when=over("in_features", 128, 128),
)
block("x_scale", "fp8 scales are raised to powers of two", lambda s: s.log2().ceil().exp2(), when=of("fp8"))
block(
    "x_scale",
    "fp8 scales pass through bfloat16",
    through(torch.bfloat16),
    when=of("fp8"),
    dtypes=["float32", "float16"],
)
block("weight_scale", "subnormal nvfp4 scales are read as 0", without_subnormals, when=of("nvfp4"))
block(
    "x_scale",
    "exponents are clamped to float16's",
    lambda s: s.clamp(127 - 24, 127 + 15),
    dtypes=["float32", "bfloat16"],
    when=of("mxfp8", "mxfp4"),
)
block("global_scale", "the global scale is applied twice", torch.square, when=lambda case: case.global_scale)
plant.misled(
    BLOCK,
    "the bias is added before the global scale",
    lambda true: {"bias": true.bias * true.global_scale},
    when=lambda case: case.bias and case.global_scale,
)
for operand in ("x_scale", "weight_scale"):
    block(
        operand,
        f"in {operand}, the exponent 0 is read as 1",
        lambda scales: scales.clamp_min(1),
        when=lambda case: case.scales == "least",
        dtypes=["float32", "bfloat16"],
    )

weight_only = partial(misreads, WEIGHT_ONLY)
weight_only("weight", "the nibbles change places", swapped, when=of("int4", "mxfp4"))
weight_only("weight", "int8 codes are read as signed", lambda codes: codes ^ 128, when=of("int8"))
weight_only(
    "weight",
    "the code -128 is read as -127",
    lambda codes: codes.clamp_min(1),
    when=of("int8"),
    dtypes=["float32", "float16"],
)
weight_only("scales", "the scales are read column by column", in_column_order)
weight_only("scales", "the scales lose their signs", torch.abs, when=of("int4", "int8"))
weight_only(
    "scales", "the last group takes the scale before it", late_last_column, when=over("in_features", 1024)
)
weight_only(
    "scales",
    "a tile of 128 takes one scale",
    lambda scales: scales[:, torch.arange(scales.shape[1]) // 2 * 2],
    when=lambda case: case.group_size == 64,
)
weight_only(
    "scales",
    "the scales pass through float16",
    through(torch.float16),
    when=of("int4"),
    dtypes=["float32", "bfloat16"],
)
weight_only("zeros", "the zero points are one too high", lambda zeros: zeros + 1)
weight_only(
    "zeros", "a zero point of 0 wraps round to 16", lambda z: z.masked_fill(z == 0, 16), when=of("int4")
)
weight_only("zeros", "int8 zero points keep only four bits", lambda zeros: zeros & 15, when=of("int8"))
weight_only("zeros", "all groups take the first zero point", first_column)
weight_only(
    "zeros",
    "an odd count of zero points is not padded to whole bytes",
    lambda zeros: torch.cat([zeros[:1], zeros[1:].roll(-1, 1)]),
    when=lambda case: case.format == "int4" and case.in_features // case.group_size % 2,
)
plant.misled(
    WEIGHT_ONLY,
    "past 256 rows, the zero points are ignored",
    lambda t: {"zeros": None},
    when=over("tokens", 256),
)
common.operand_through_float16(WEIGHT_ONLY, "x")

grouped = partial(misreads, GROUPED)
grouped("weight_scale", "all experts take the first one's scales", partial(repeating_after, 1))
grouped("weight_scale", "each expert has one scale", first_column)
grouped("weight", "expert ids wrap round at 256", partial(repeating_after, 256), when=over("experts", 256))
grouped(
    "x", "the code -128 is read as -127", lambda x: x.clamp_min(-127), when=of("int8"), dtypes=["float32"]
)
grouped(
    "group_sizes",
    "an empty group is skipped, and its expert is not",
    lambda sizes: sizes[(sizes == 0).argsort(stable=True)],
)
grouped("group_sizes", "a group's size is cut to 8 bits", lambda sizes: sizes % 256, when=over("tokens", 255))
plant.misled(
    GROUPED,
    "x_scale starts again in each group",
    lambda true: {"x_scale": torch.cat([true.x_scale[:size] for size in true.group_sizes.tolist()])},
    when=is_short,
)
common.tail_unread(GROUPED, "x", "in_features", 1, 512)
