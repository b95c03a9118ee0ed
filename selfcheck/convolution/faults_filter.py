"""Faults in the filter and the precision of a causal convolution, planted in the scan and in the step."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, is_short, with_values, without_low_bits, writing
from .._shared.types import HALVES, Change, Pair
from .kernels import CORRECT, in_float32

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _bias_last(windows: Tensor, weight: Tensor, bias: Tensor, silu: bool, dtype: torch.dtype) -> Tensor:
    return in_float32(windows, weight, None, silu, dtype) + bias


def _silu_first(windows: Tensor, weight: Tensor, bias: Tensor, silu: bool, dtype: torch.dtype) -> Tensor:
    return in_float32(F.silu(windows), weight, bias, False, dtype)


def _overflowing(windows: Tensor, weight: Tensor, bias: Tensor, silu: bool, dtype: torch.dtype) -> Tensor:
    y = in_float32(windows, weight, bias, False, torch.float32)
    return (y * y.exp() / (1 + y.exp())).to(dtype)


def _truncating(windows: Tensor, weight: Tensor, bias: Tensor, silu: bool, dtype: torch.dtype) -> Tensor:
    cut = partial(without_low_bits, bits=16 if dtype == torch.bfloat16 else 13)
    return with_values(in_float32(windows, weight, bias, silu, torch.float32), cut).to(dtype)


def _state_changed(op: str, change: Change, **arguments: Any) -> Pair:
    if "states" in arguments:
        arguments["states"] = arguments["states"].clone()
    y, state = CORRECT[op](**arguments)
    return y, with_values(state, change)


for op, kernel in CORRECT.items():
    fault = partial(catalogue.fault, op)
    plant.misled(op, "the taps are reversed", lambda true: {"weight": true.weight.flip(1)})
    plant.misled(
        op,
        "the weight is read tap first",
        lambda true: {"weight": true.weight.reshape(-1, len(true.weight)).T},
    )
    plant.misled(op, "SiLU is always applied", lambda true: {"silu": True})
    plant.misled(
        op, "without a bias, SiLU is lost", lambda true: {"silu": true.silu and true.bias is not None}
    )
    plant.misled(
        op,
        "the path for width 3 drops the bias",
        lambda true: {"bias": None},
        when=lambda case: case.width == 3,
    )
    plant.misled(
        op,
        "only four taps are loaded",
        lambda true: {"weight": true.weight * (torch.arange(true.weight.shape[1]) < 4)},
        when=over("width", 4),
        report=GITHUB + "sgl-project/sglang/issues/38622",
    )
    fault("the bias follows SiLU", when=lambda case: case.bias and case.silu)(
        partial(kernel, apply=_bias_last)
    )
    fault("SiLU comes before the filter", when=lambda case: case.silu)(partial(kernel, apply=_silu_first))
    fault("sigmoid is a ratio of exponentials", when=lambda case: case.silu)(
        partial(kernel, apply=_overflowing)
    )
    fault("the result is truncated, not rounded", dtypes=HALVES)(partial(kernel, apply=_truncating))
    fault("y is 2% too large", when=is_short)(writing(kernel, lambda y: y * 1.02))
    fault("the state is off in its last bit", when=is_short)(
        partial(_state_changed, op, lambda state: state.nextafter(torch.zeros_like(state)))
    )
    fault("the state is returned newest first")(partial(_state_changed, op, lambda state: state.flip(-1)))
    common.grid_ends(op, "channels", 1, 4096)
    common.tail_unread(op, "x", "channels", 1, 64)
    common.own_path_is_short(op, "channels", 8192)
    common.operand_through_float16(op, "x")
    common.result_through_bfloat16(op)
    common.stale_options(op, "weight", "silu")
