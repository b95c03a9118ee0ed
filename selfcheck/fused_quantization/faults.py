"""Faults in the fused quantisers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, misreading
from .._shared.types import Change, Pair
from ..quantization.kernels import encode, encode_by_peak, largest_code, quantize, row_scales
from .kernels import CORRECT, Quantizer, activation_quantize, add_rms_norm_quantize, norm

NORM, ACTIVATION = "add_rms_norm_quantize", "activation_quantize"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _in_both(name: str, quantizer: Quantizer, **declared: Any) -> None:
    for op, kernel in CORRECT.items():
        catalogue.fault(op, name, **declared)(partial(kernel, quantizer=quantizer))


def _peak_of(seen: Change) -> Quantizer:
    return lambda values, to: encode_by_peak(values, seen(values).amax(-1), to)


def _encoding(change: Change) -> Quantizer:
    def quantizer(values: Tensor, to: torch.dtype) -> Pair:
        scale = row_scales(values, to)
        return encode(change(values / scale), to), scale[..., 0]

    return quantizer


def _reporting(change: Change) -> Quantizer:
    return lambda values, to: (quantize(values, to)[0], change(quantize(values, to)[1]))


def _is(to: str) -> Callable[[Any], bool]:
    return lambda case: case.to.startswith(to)


def _unguarded(values: Tensor, to: torch.dtype) -> Pair:
    scale = values.abs().amax(-1, keepdim=True) / largest_code(to)
    return encode(values / scale, to), scale[..., 0]


_in_both("the peak ignores negative values", _peak_of(torch.relu))
_in_both(
    "the peak misses the last channel", _peak_of(lambda v: v[..., :-1].abs()), when=over("hidden", 1024, 8)
)
_in_both(
    "the peak is that of the first 8192", _peak_of(lambda v: v[..., :8192].abs()), when=over("hidden", 8192)
)
_in_both(
    "the peak is the whole tensor's", _peak_of(lambda v: v.abs().amax().expand_as(v)), when=over("seq", 1)
)
_in_both("the peak is at least 0.01", _peak_of(lambda v: v.abs().clamp_min(0.01)))
_in_both("1e-3 is added to the peak", _peak_of(lambda v: v.abs() + 1e-3))
_in_both("the largest code is 240", _peak_of(lambda v: v.abs() * (448 / 240)), when=_is("float8"))
_in_both("the largest code is 128", _peak_of(lambda v: v.abs() * (127 / 128)), when=_is("int8"))
_in_both("a row of zeros is divided by zero", _unguarded, when=_is("float8"))
_in_both("codes are truncated", _encoding(torch.trunc), when=_is("int8"))
_in_both("negative codes are rounded up", _encoding(lambda v: (v + 0.5).trunc()), when=_is("int8"))
_in_both("float8 codes are first rounded to integers", _encoding(torch.round), when=_is("float8"))
_in_both("subnormal codes are flushed", _encoding(lambda v: v * (v.abs() >= 2**-6)), when=_is("float8"))
_in_both("the scale's inverse is returned", _reporting(torch.reciprocal))
_in_both(
    "the scales are stored column by column",
    _reporting(lambda s: s.t().reshape(s.shape)),
    when=lambda case: case.rank == 3,
)
_in_both("the scale passes through float16", _reporting(lambda s: s.half().float()))

for _op in CORRECT:
    common.grid_ends(_op, "seq", -2, 4096)
    common.own_path_is_short(_op, "hidden", 128)
    common.operand_through_float16(_op, "x")
    common.stale_options(_op, "x", "eps" if _op == NORM else "kind")


class WholeWarpsOnly(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x[..., : x.shape[-1] // 256 * 256])


class HalfSquares(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x.half().float())


plant.misled(NORM, "eps is always 1e-6", lambda true: {"eps": 1e-6})
plant.misled(NORM, "eps is added to the sum of squares", lambda true: {"eps": true.eps / len(true.weight)})
plant.misled(NORM, "the gain is 1 + weight", lambda true: {"weight": true.weight + 1})
catalogue.fault(NORM, "the statistic misses a part-filled warp", when=over("hidden", 2048, 256))(
    partial(add_rms_norm_quantize, ops=WholeWarpsOnly())
)
catalogue.fault(NORM, "squares are kept in float16")(partial(add_rms_norm_quantize, ops=HalfSquares()))
common.tail_unread(NORM, "residual", "hidden", -1, 1024)


@catalogue.fault(NORM, "the statistic leaves out the residual")
def stale_statistic(x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype) -> Any:
    inverse = (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()
    return *quantize((x + residual) * inverse * weight, to), x + residual


@catalogue.fault(NORM, "the second pass adds x to the updated residual again")
def added_twice(x: Tensor, residual: Tensor, **arguments: Any) -> Any:
    return *add_rms_norm_quantize(x, x + residual, **arguments)[:2], x + residual


@catalogue.fault(NORM, "the residual is returned for the sum")
def old_residual(residual: Tensor, **arguments: Any) -> Any:
    return *add_rms_norm_quantize(residual=residual, **arguments)[:2], residual.clone()


@catalogue.fault(NORM, "the peak is taken before the weight")
def unweighted_peak(x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype) -> Any:
    unit = norm(x.float() + residual, torch.ones_like(weight), eps)
    return *encode_by_peak(unit * weight, unit.abs().amax(-1), to), x + residual


class OverflowingSigmoid(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return x.exp() / (1 + x.exp())


class CoarseTanh(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return 0.5 + 0.5 * (x / 2).tanh().half().float()


def _gates_clamped(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return torch.cat([gate.clamp(-20, 20), up], -1)


def _second_half_aligned(x: Tensor) -> Tensor:
    width = x.shape[-1] // 2
    return torch.cat([x[..., :width], x[..., width // 4 * 4 :][..., :width]], -1)


catalogue.fault(ACTIVATION, "the sigmoid is inf / inf for large gates")(
    partial(activation_quantize, ops=OverflowingSigmoid())
)
catalogue.fault(
    ACTIVATION, "the sigmoid comes from a coarse tanh", report=GITHUB + "vllm-project/vllm/pull/24833"
)(partial(activation_quantize, ops=CoarseTanh()))
for _name, _change in {
    "the halves are swapped": lambda x: x.roll(x.shape[-1] // 2, -1),
    "the halves are taken to be interleaved": lambda x: torch.cat([x[..., 0::2], x[..., 1::2]], -1),
    "gates are clamped to ±20": _gates_clamped,
    "the second half is read from an aligned address": _second_half_aligned,
    "the last channel is not read": lambda x: F.pad(x[..., :-1], (0, 1)) if x.shape[-1] > 8192 else x,
}.items():
    catalogue.fault(ACTIVATION, _name)(misreading(activation_quantize, "x", _change))
plant.misled(ACTIVATION, "every kind is silu", lambda true: {"kind": "silu"})
plant.misled(
    ACTIVATION,
    "GELU is always the tanh form",
    lambda true: {"kind": "gelu_tanh"},
    when=lambda case: case.kind == "gelu",
    dtypes=["float32"],
)
