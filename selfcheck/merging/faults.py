"""Faults in merging two attentions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.memory import read_with
from .._shared.planting import (
    GITHUB,
    Planter,
    is_short,
    unwritten_from,
    with_values,
    without_low_bits,
    writing,
)
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, merge_attention, weighted

OP = "merge_attention"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP)


def _has_empty_parts(case: Any) -> bool:
    return bool(case.empty != "none")


def _misread_lse(name: str, change: Callable[[Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`change(lse, out)` gives what the kernel takes for a part's lse."""

    def both(true: Any) -> dict[str, Tensor]:
        return {"lse_a": change(true.lse_a, true.out_a), "lse_b": change(true.lse_b, true.out_b)}

    plant.misled(OP, name, both, **declared)


def _wrong_lse(name: str, change: Callable[[Tensor, Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`change(lse, lse_a, lse_b)` gives the lse that the kernel returns beside the right out."""

    @fault(name, **declared)
    def kernel(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
        out, lse = merge_attention(out_a, out_b, lse_a, lse_b)
        return out, change(lse, lse_a, lse_b)


def _wrong_peak(name: str, peak_of: Callable[[Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`peak_of(lse_a, lse_b)` gives what the kernel subtracts before exp."""

    @fault(name, **declared)
    def kernel(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
        peak = peak_of(lse_a, lse_b)
        mass_a, mass_b = (lse_a - peak).exp(), (lse_b - peak).exp()
        total = mass_a + mass_b
        return weighted(out_a, out_b, mass_a / total, mass_b / total), peak + total.log()


def _has_only_keys(case: Any) -> bool:
    return not _has_empty_parts(case)


_wrong_peak(
    "two empty parts give NaN",
    torch.maximum,
    when=_has_empty_parts,
    report=GITHUB + "vllm-project/vllm/pull/39148",
)
_wrong_peak("no maximum is subtracted", lambda a, b: torch.zeros_like(a), when=_has_only_keys)
_wrong_peak("the first lse is taken to be the larger", lambda a, b: a, when=_has_only_keys)
_wrong_peak("the maximum starts at 0", lambda a, b: a.maximum(b).clamp_min(0), when=_has_only_keys)
_wrong_peak(
    "the maximum starts at -5e4",
    lambda a, b: a.maximum(b).clamp_min(-5e4),
    when=lambda case: case.shift and _has_only_keys(case),
    report=GITHUB + "flashinfer-ai/flashinfer/pull/5262",
)

_wrong_lse("lse is the larger of the two", lambda lse, a, b: a.maximum(b))
_wrong_lse("lse is returned in base 2", lambda lse, a, b: lse / math.log(2))
_wrong_lse("lse is returned head first", lambda lse, a, b: lse.T.reshape(lse.shape))
_wrong_lse("lse passes through float16", lambda lse, a, b: lse.half().float(), when=is_short)
_wrong_lse("two empty parts give an lse of -1e30", lambda lse, a, b: lse.clamp_min(-1e30))
_wrong_lse(
    "two empty parts give an lse of +inf",
    lambda lse, a, b: lse.masked_fill(lse == -math.inf, math.inf),
    when=_has_empty_parts,
    report=GITHUB + "deepseek-ai/FlashMLA/pull/77",
)
_wrong_lse("equal parts count once", lambda lse, a, b: lse.where(a != b, a))
_wrong_lse("a part under e^-8 of the other is left out of lse", lambda lse, a, b: lse.where(a - b < 8, a))

plant.misled(OP, "the shares are swapped", lambda true: {"lse_a": true.lse_b, "lse_b": true.lse_a})
_misread_lse("lse is read head first", lambda lse, out: lse.reshape(lse.shape[::-1]).T)
_misread_lse("lse is read in the dtype of out", lambda lse, out: lse.to(out.dtype).float(), dtypes=HALVES)
_misread_lse("an lse of 0 marks an empty part", lambda lse, out: lse.masked_fill(lse == 0, -math.inf))
_misread_lse("an out of zeros marks an empty part", lambda lse, out: lse.where(out.any(-1), -math.inf))
_misread_lse("an empty part counts as an lse of 0", lambda lse, out: lse.masked_fill(lse == -math.inf, 0))
_misread_lse(
    "the first head says whether a token's part is empty",
    lambda lse, out: lse.masked_fill(lse[:, :1] == -math.inf, -math.inf),
    when=_has_empty_parts,
)
plant.misled(
    OP,
    "b is read with the strides of a",
    lambda true: {"out_b": read_with(true.out_b, true.out_a.stride())},
    when=lambda case: case.layouts,
    report=GITHUB + "local-inference-lab/vllm/pull/17",
)
_misread_lse(
    "lse is taken to be dense",
    lambda lse, out: read_with(lse, (lse.shape[1], 1)),
    when=lambda case: case.layouts,
    report=GITHUB + "vllm-project/vllm/pull/22003",
)


@plant.reported(OP, "lse is taken to be in base 2", "sgl-project/sglang/issues/40903")
def _other_base(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
    out, lse = merge_attention(out_a, out_b, lse_a * math.log(2), lse_b * math.log(2))
    return out, lse / math.log(2)


@fault("the result is truncated, not rounded", dtypes=HALVES, when=is_short)
def _truncating(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Pair:
    out, lse = merge_attention(out_a.float(), out_b.float(), lse_a, lse_b)
    cut = partial(without_low_bits, bits=16 if out_a.dtype == torch.bfloat16 else 13)
    return with_values(out, cut).to(out_a.dtype), lse


fault("out is 2% too large", when=is_short)(writing(merge_attention, lambda out: out * 1.02))
fault("nothing is written past 65535 tokens", when=over("tokens", 300))(
    writing(merge_attention, partial(unwritten_from, 0, 65535))
)
common.grid_ends(OP, "heads", 1, 128)
common.grid_ends(OP, "head_dim", 2, 1024)
common.tail_unread(OP, "out_b", "head_dim", 2, 64)
common.own_path_is_short(OP, "head_dim", 192)
common.operand_through_float16(OP, "out_a")
common.result_through_bfloat16(OP)
