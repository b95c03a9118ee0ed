"""Correct products, convolutions, group norms and resizing, which round as different libraries do."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.arithmetic import STYLES, stored
from .._shared.tensors import EVERY_DTYPE, INTEGERS, widened
from ..reduced.kernels import cut_to_tf32, rounded_to_tf32, with_narrow_factors
from .kernels import CORRECT, Axes, batched_matmul, conv, group_norm, per_channel, with_bias
from .resizing import Resizer, interpolate
from .transforms import fourier, winograd

catalogue = Catalogue()
_FLOATS = EVERY_DTYPE[:4]

for name, ops in STYLES.items():
    catalogue.correct("batched_matmul", name)(partial(batched_matmul, ops=ops))
    catalogue.correct("group_norm", name)(partial(group_norm, ops=ops))

for op in ("batched_matmul", "conv"):
    for name, narrow in (("cuts its factors off", cut_to_tf32), ("rounds its factors", rounded_to_tf32)):
        catalogue.correct(op, f"declares TF32, and {name}", dtypes=["float32"], reduced=["tf32"])(
            with_narrow_factors(CORRECT[op], narrow)
        )


@catalogue.correct("batched_matmul", "the sum in two halves", dtypes=("float64", *INTEGERS))
def _in_halves(a: Tensor, b: Tensor) -> Tensor:
    halves = zip(a.tensor_split(2, -1), b.tensor_split(2, max(b.dim() - 2, 0)), strict=True)
    first, second = (left @ right for left, right in halves)
    return first + second


@catalogue.correct("conv", "channel by channel", dtypes=("float64", *INTEGERS))
def _by_channel(x: Tensor, weight: Tensor, bias: Tensor | None, **geometry: Any) -> Tensor:
    convolve, count = (F.conv1d, F.conv2d, F.conv3d)[x.dim() - 3], weight.shape[1]
    wide = x.dtype if x.is_floating_point() else torch.int64
    parts = [convolve(x[:, at::count].to(wide), weight[:, [at]].to(wide), **geometry) for at in range(count)]
    return with_bias(torch.stack(parts).sum(0), bias).to(x.dtype)


catalogue.correct("conv", "float32 throughout")(conv)
catalogue.correct("conv", "Fourier's transform of whole images")(fourier)
for tile in (2, 4, 6):
    catalogue.correct("conv", f"Winograd's transform, for tiles of {tile}")(partial(winograd, tile=tile))


@catalogue.correct("conv", "adds the bias to a rounded result, as torch does after cuDNN", plain=True)
def _bias_apart(
    x: Tensor, weight: Tensor, stride: Axes, padding: Axes, dilation: Axes, groups: int, bias: Tensor | None
) -> Tensor:
    return with_bias(conv(x, weight, stride, padding, dilation, groups, None), bias)


@catalogue.correct("group_norm", "eager steps", dtypes=_FLOATS, plain=True)
def _eager(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    rows = widened(x).reshape(len(x), groups, x.shape[1:].numel() // groups)
    centred = rows - rows.mean(-1, keepdim=True)
    unit = centred / (centred.square().mean(-1, keepdim=True) + eps).sqrt()
    return with_bias(unit.reshape(x.shape).to(x.dtype) * per_channel(weight, x), bias)


@catalogue.correct("group_norm", "a scale and a shift for each channel, as torch with float32 weights")
def _scale_and_shift(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    dense = x.float().flatten().view(x.shape)
    return F.group_norm(dense, groups, weight.float(), bias.float(), eps).to(x.dtype)


class ExactCoordinates(Resizer):
    def coordinates(self, size: int, step: float, from_corner: bool) -> Tensor:
        results = torch.arange(size, dtype=torch.float64)
        return results * step if from_corner else (results + 0.5) * step - 0.5

    def nearest(self, extent: int, size: int) -> Tensor:
        return torch.arange(size) * extent // size


class StoredSteps(Resizer):
    """It divides by the inverse step, and at a boundary takes the earlier pixel."""

    def coordinates(self, size: int, step: float, from_corner: bool) -> Tensor:
        results, inverse = torch.arange(size, dtype=torch.float32), 1 / torch.tensor(step)
        return results / inverse if from_corner else (results + 0.5) / inverse - 0.5

    def nearest(self, extent: int, size: int) -> Tensor:
        return (torch.arange(size) * extent - 1) // size

    def blend(self, windows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
        return stored(super().blend(windows, stored(weights, dtype), dtype), dtype)


catalogue.correct("interpolate", "float32 throughout")(interpolate)
catalogue.correct("interpolate", "exact coordinates", dtypes=_FLOATS)(
    partial(interpolate, resizer=ExactCoordinates())
)
catalogue.correct("interpolate", "stores its weights and each pass", plain=True)(
    partial(interpolate, resizer=StoredSteps())
)


@catalogue.correct("interpolate", "differences of neighbours")
def _lerping(x: Tensor, size: Axes, mode: str, align_corners: bool | None) -> Tensor:
    if mode != "bilinear":
        raise Unsupported("only bilinear")
    return interpolate(x, size, mode, align_corners, False, _Lerping())


class _Lerping(Resizer):
    def blend(self, windows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
        first, second = windows.unbind(-1)
        return first + (second - first) * weights[:, 1]
