"""Planted faults in the layers that end in a collective."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import among_other_calls, over
from .._shared.memory import as_if_dense
from .._shared.planting import GITHUB, zero_tail
from .._shared.types import Pair
from .layers import all_reduce_rms_norm, linear_reduce_scatter, normed
from .transport import combined, gathered, scattered

NORM, LINEAR = "all_reduce_rms_norm", "linear_reduce_scatter"
catalogue = Catalogue()
_kept: dict[object, Tensor] = {}


def _norm_with(name: str, operand: str, change: Callable[[Any], Any], **declared: Any) -> None:
    @catalogue.fault(NORM, name, **declared)
    def kernel(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Pair:
        arguments: dict[str, Any] = {"x": x, "residual": residual, "weight": weight}
        arguments |= {"eps": eps, "weight_offset": weight_offset}
        return all_reduce_rms_norm(**arguments | {operand: change(arguments[operand])})


def _linear_with(name: str, operand: str, change: Callable[[Tensor], Tensor], **declared: Any) -> None:
    @catalogue.fault(LINEAR, name, **declared)
    def kernel(x: Tensor, weight: Tensor) -> Tensor:
        arguments = {"x": x, "weight": weight}
        return linear_reduce_scatter(**arguments | {operand: change(arguments[operand])})


def _strided(operand: str) -> Callable[[Any], bool]:
    return lambda case: operand in case.layouts


def _by_address(x: Tensor) -> Tensor:
    return _kept.setdefault((x.data_ptr(), x.shape), x.clone())


for _planted in (_norm_with, _linear_with):
    _planted("the ranks are averaged", "x", lambda x: x / dist.get_world_size())
    _planted("the third rank is left out", "x", lambda x: x * (dist.get_rank() != 2), when=over("ranks", 2))
    _planted(
        "the last part-filled tile of many rows is lost",
        "x",
        partial(zero_tail, 0, 16),
        when=over("rows", 256),
    )
    _planted("x passes through float16", "x", lambda x: x.half().to(x.dtype), dtypes=["float32", "bfloat16"])
    _planted("the strides of x are ignored", "x", as_if_dense, when=_strided("x"))
    _planted("the strides of weight are ignored", "weight", as_if_dense, when=_strided("weight"))
    _planted(
        "weight is cached by its address", "weight", _by_address, when=among_other_calls, reset=_kept.clear
    )

_norm_with("every rank adds the residual before the sum", "residual", lambda r: r * dist.get_world_size())
_norm_with("only the first rank adds the residual", "residual", lambda r: r * (dist.get_rank() == 0))
_norm_with("the strides of residual are ignored", "residual", as_if_dense, when=_strided("residual"))
_norm_with("eps is always 1e-6", "eps", lambda eps: 1e-6)
_norm_with("eps is counted once for each rank", "eps", lambda eps: eps * dist.get_world_size())
for _rows, _when in (("few", lambda case: case.rows <= 16), ("many", over("rows", 128))):
    _norm_with(
        f"the path for {_rows} rows loses the weight's offset",
        "weight_offset",
        lambda offset: 0.0,
        when=_when,
        report=GITHUB + "NVIDIA/TensorRT-LLM/pull/5801",
    )


@catalogue.fault(NORM, "the statistic misses a part-filled warp", when=over("hidden", 1024, 256))
def whole_warps(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Pair:
    total = all_reduce_rms_norm(x, residual, weight, eps, weight_offset)[1]
    inverse = (zero_tail(-1, 256, total.float()).square().mean(-1, keepdim=True) + eps).rsqrt()
    return (total * inverse * (weight + weight_offset)).to(x.dtype), total


@catalogue.fault(NORM, "the returned sum lacks the residual")
def bare_sum(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Pair:
    total = combined(gathered(x), "sum")
    return normed(total.float() + residual, weight, eps, weight_offset).to(x.dtype), total


@catalogue.fault(NORM, "rows that do not divide among the ranks are not normed")
def even_shares(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Pair:
    y, total = all_reduce_rms_norm(x, residual, weight, eps, weight_offset)
    done = len(x) - len(x) % dist.get_world_size()
    return torch.cat([y[:done], total[done:]]), total


_linear_with("each rank gets its neighbour's rows", "x", lambda x: x.roll(len(x) // dist.get_world_size(), 0))
_linear_with(
    "rows are dealt round the ranks",
    "x",
    lambda x: torch.cat([x[rank :: dist.get_world_size()] for rank in range(dist.get_world_size())]),
)
_linear_with("the first rank's weight serves all", "weight", lambda weight: gathered(weight)[0])
_linear_with("a square weight is transposed", "weight", lambda w: w.T if w.shape[0] == w.shape[1] else w)
_linear_with("the last of many terms is lost", "x", partial(zero_tail, 1, 8), when=over("in_features", 1024))
_linear_with(
    "the last of many columns is lost", "weight", partial(zero_tail, 0, 8), when=over("out_features", 1024)
)


@catalogue.fault(
    LINEAR, "the product is added up in x's dtype", dtypes=["bfloat16"], when=over("in_features", 1024)
)
def narrow_sums(x: Tensor, weight: Tensor) -> Tensor:
    total = x.new_zeros(len(x), len(weight))
    for left, right in zip(x.split(4, 1), weight.split(4, 1), strict=True):
        total += left @ right.T
    return combined(scattered(total), "sum")


@catalogue.fault(LINEAR, "the result is a view of a workspace", reset=_kept.clear)
def in_workspace(x: Tensor, weight: Tensor) -> Tensor:
    y = linear_reduce_scatter(x, weight)
    return _kept.setdefault(y.shape, y).copy_(y)
