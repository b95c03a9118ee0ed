"""Block quantisers and quantised products that round as libraries do."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.arithmetic import SEQUENTIAL, stored
from .._shared.sums import cut, split_k, step_size
from ..quantization.kernels import finished
from ..reduced.kernels import fp8_product
from .kernels import (
    CORRECT,
    E2M1,
    WIDTHS,
    Product,
    Quantizer,
    block_scaled_linear,
    centred_codes,
    code_values,
    plain_product,
    scale_values,
    scaled_grouped_linear,
    weight_only_linear,
)

catalogue = Catalogue()
_MOST_BLOCKS = 64

for op, kernel in CORRECT.items():
    catalogue.correct(op, "in float32")(kernel)


class _Multiplying(Quantizer):
    def exponents(self, peaks: Tensor, largest: float, round_up: bool) -> Tensor:
        if round_up:
            return (peaks * (1 / largest)).log2().ceil()
        return peaks.log2().floor() - math.floor(math.log2(largest))

    def quotients(self, x: Tensor, steps: Tensor) -> Tensor:
        return x * steps.reciprocal().nan_to_num(posinf=0)

    def e2m1(self, sizes: Tensor) -> Tensor:
        return (sizes.clamp(max=6)[..., None] - torch.tensor(E2M1)).abs().argmin(-1)


catalogue.correct("block_quantize", "a floor on the peak, float32 logarithms, reciprocals, ties toward zero")(
    _Multiplying(floor=1e-4)
)


def by_blocks(
    x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, product: Product, **rest: Any
) -> Tensor:
    """The codes of each block are multiplied, and that sum is scaled."""
    format, outer = rest["format"], rest["global_scale"]
    if x_scale.shape[1] > _MOST_BLOCKS:
        raise Unsupported(f"over {_MOST_BLOCKS} blocks")
    rows, columns, width = code_values(x), code_values(weight), WIDTHS[format]
    across = scale_values(weight_scale)[torch.arange(len(weight)) // (width if format == "fp8" else 1)]
    total = torch.zeros(len(x), len(weight))
    for at, (block, down) in enumerate(zip(cut(rows.shape[1], width), scale_values(x_scale).T, strict=True)):
        total += product(rows[:, block], columns[:, block]) * (down[:, None] * across[:, at])
    return finished(total if outer is None else total * outer, rest["out_dtype"], rest["bias"])


def _hopper(x: Tensor, weight: Tensor) -> Tensor:
    return fp8_product(x, weight, 128)


catalogue.correct("block_scaled_linear", "scales each block's sum")(partial(by_blocks, product=plain_product))
catalogue.correct("block_scaled_linear", "split K")(
    partial(block_scaled_linear, product=lambda x, weight: split_k(x, weight.T))
)


@catalogue.correct("block_scaled_linear", "declares 13-bit sums in each block", reduced=["fp8_sums"])
def like_hopper(format: str, **rest: Any) -> Tensor:
    if format != "fp8":
        raise Unsupported("Hopper has no narrower blocks")
    return by_blocks(product=_hopper, format=format, **rest)


@catalogue.correct("weight_only_linear", "the weights are rounded to x's dtype, and K is split")
def rounded_weights(x: Tensor, **rest: Any) -> Tensor:
    return weight_only_linear(
        x, product=lambda rows, weights: split_k(rows, stored(weights, x.dtype).T), **rest
    )


@catalogue.correct("weight_only_linear", "multiplies by the plain codes, and takes the zero points off after")
def zero_points_apart(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    plain = centred_codes(weight, format, group_size, torch.zeros_like(scales, dtype=torch.uint8))
    offsets = (plain - centred_codes(weight, format, group_size, zeros))[:, ::group_size]
    groups, steps = x.float().unflatten(1, (-1, group_size)), scale_values(scales)
    total = torch.zeros(len(x), len(weight))
    for run in cut(groups.shape[1], step_size(groups.shape[1], 1)):
        products = torch.einsum("mgk,ngk->mng", groups[:, run], plain.unflatten(1, (-1, group_size))[:, run])
        total += ((products - groups[:, None, run].sum(3) * offsets[:, run]) * steps[:, run]).sum(2)
    return finished(total, x.dtype, bias)


catalogue.correct("scaled_grouped_linear", "sequential sums")(
    partial(scaled_grouped_linear, product=lambda x, weight: SEQUENTIAL.matmul(x, weight.T))
)


@catalogue.correct("scaled_grouped_linear", "declares 13-bit sums", reduced=["fp8_sums"])
def grouped_like_hopper(x: Tensor, **rest: Any) -> Tensor:
    return scaled_grouped_linear(x, product=plain_product if x.dtype == torch.int8 else _hopper, **rest)
