"""The table of rules: for each ATen op, the errors that correct kernels make in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from kconform.noise import steps, sums
from kconform.noise.draws import Noise


@dataclass(frozen=True)
class Rule:
    last: Callable[[Noise, Tensor, Sequence[Any]], None] | None = lambda noise, result, args: noise.round(
        result
    )
    """Disturbs each result as the op's last step does: by default one rounding, and None for none."""
    inner: Callable[..., None] | None = None
    """`inner(noise, result, op, *arguments)` adds the errors made on the way there."""
    steps: Callable[..., Any] | None = None
    """Or else: the op written in smaller ops, whose own rules give those errors."""
    saves_statistics: bool = False
    """The results after the first are for the backward, and a kernel keeps them in float32."""
    modelled: bool = True


ONE_ROUNDING = Rule()
UNMODELLED = Rule(modelled=False)


def _library(units: Callable[[Tensor, Tensor], Tensor | float], flushed: float = 0.0) -> Rule:
    """A device's library function. `units(x, y)` is its error in float32 unit roundoffs.

    It may give zero for a result below `flushed`, and a large factor may follow.
    """

    def last(noise: Noise, result: Tensor, args: Sequence[Any]) -> None:
        error = units(args[0], result)
        if flushed and noise.thorough:
            error += result.where(result < flushed, 0) / noise.accumulator_unit
        noise.add(result, error, noise.accumulator_unit)
        noise.round(result)

    return Rule(last)


def _power(noise: Noise, result: Tensor, op: Any, base: Any, exponent: Any) -> None:
    if isinstance(exponent, Tensor) and exponent.is_floating_point() and result.isnan().any():
        # A whole exponent that noise has moved, such as the backward's, would give a negative base no power.
        result.copy_(op(base, exponent.round()).where(result.isnan(), result))
    # Up to a cube, it is plain products. Beyond, exp(exponent * log(base)) magnifies the log's error.
    if isinstance(exponent, Tensor) or exponent not in (0, 1, 2, 3):
        noise.add(result, result * (3 + abs(exponent) + 2 * result.abs().log().abs()), noise.accumulator_unit)


# These move, select or negate values, and so round nothing.
EXACT = frozenset(
    """_efficientzerotensor _to_copy _unique2 _unsafe_view abs adaptive_max_pool2d adaptive_max_pool3d amax
    amin aminmax arange cat clamp clamp_max clamp_min clone constant_pad_nd convert_element_type copy
    copy_to cummax cummin empty empty_like empty_permuted empty_strided eq fill flip full full_like gather
    index index_select kthvalue lift_fresh masked_fill max max_pool2d_with_indices
    max_pool3d_with_indices maximum median min minimum mode nan_to_num nanmedian neg new_empty
    new_empty_strided new_full new_ones new_zeros ones ones_like relu repeat repeat_interleave roll round
    scalar_tensor scatter select_backward sgn sign slice_backward sort split_with_sizes stack
    threshold_backward topk tril triu unsafe_split unsafe_split_with_sizes where zero zeros zeros_like
    """.split()  # noqa: SIM905
)

# A line's names share its rule. In-place and out= variants have the rule of the plain op.
_TABLE = {
    "add sub rsub mul addcmul addcdiv lerp hypot remainder fmod floor_divide": ONE_ROUNDING,
    "floor ceil trunc frac copysign fmax fmin sigmoid_backward": ONE_ROUNDING,
    # 1 - y² is off by a unit of 1, however small it is.
    "tanh_backward": _library(lambda upstream, result: upstream.clone()),
    "masked_select masked_scatter masked_scatter_backward as_strided_scatter": ONE_ROUNDING,
    # Its decomposition counts pixels in floats, and noise would move them by whole pixels.
    "grid_sampler_2d": UNMODELLED,
    # Fast versions are good to a few units of 1 rather than of the result, and lose more as x grows.
    "exp": _library(lambda x, y: y * (3 + x.abs().clamp_max(1e3)), flushed=2.0**-125),
    "log": _library(lambda x, y: 4 + 3 * y.abs().clamp_max(1e3)),
    "erf erfc": _library(lambda x, y: 6.0),
    "tanh": _library(lambda x, y: 4.0),
    "sigmoid": _library(lambda x, y: 3.0),
    "sin cos": _library(lambda x, y: 6 + x.abs()),
    "exp2 rsqrt sqrt reciprocal": _library(lambda x, y: y * 3),
    "div": _library(lambda x, y: y * 2),
    # Each hides a sigmoid or an erf, times its first argument.
    "silu silu_backward gelu gelu_backward": _library(lambda x, y: x.abs() * 4),
    # These exist to be accurate near zero, so their error is a share of the result.
    "log1p tan asin acos atan atan2 asinh acosh atanh": _library(lambda x, y: y * 4),
    "expm1": _library(lambda x, y: y * (4 + x.clamp(0, 1e3))),
    "sinh cosh": _library(lambda x, y: y * (4 + x.abs())),
    "pow": Rule(inner=_power),
    "log2": Rule(steps=partial(steps.log_to_base, 2)),
    "log10": Rule(steps=partial(steps.log_to_base, 10)),
    "softplus": Rule(steps=steps.softplus),
    "softplus_backward": Rule(steps=steps.softplus_backward),
    # Sums.
    "sum": Rule(sums.reduction),
    "mean": Rule(partial(sums.reduction, averaged=True)),
    "mm bmm mv dot": Rule(sums.product),
    "addmm baddbmm addmv": Rule(sums.product, sums.product_bias),
    "convolution": Rule(inner=sums.convolution),
    "convolution_backward": Rule(inner=sums.convolution_backward),
    "cumsum": Rule(inner=sums.cumsum),
    "scatter_add": Rule(inner=sums.scatter_add),
    "index_put": Rule(None, sums.index_put),
    "index_add": Rule(inner=sums.index_add),
    "embedding_dense_backward": Rule(inner=sums.embedding_backward),
    "linalg_vector_norm": Rule(inner=sums.norm),
    "linalg_solve_triangular": Rule(inner=sums.triangular_solve),
    "var": Rule(steps=steps.variance),
    "unfold_backward": Rule(inner=sums.overlapping),
    # Fused layers.
    "native_layer_norm": Rule(steps=steps.layer_norm, saves_statistics=True),
    "native_layer_norm_backward": Rule(steps=steps.layer_norm_backward),
    "native_group_norm": Rule(steps=steps.group_norm, saves_statistics=True),
    "native_group_norm_backward": Rule(steps=steps.group_norm_backward),
    "_scaled_dot_product_flash_attention_for_cpu": Rule(steps=steps.attention, saves_statistics=True),
    "_scaled_dot_product_flash_attention_for_cpu_backward": Rule(steps=steps.attention_backward),
}
RULES = {name: rule for names, rule in _TABLE.items() for name in names.split()}

for _axes in "123":
    for _name in (f"upsample_nearest{_axes}d", f"_upsample_nearest_exact{_axes}d"):
        RULES |= {_name: ONE_ROUNDING, f"{_name}_backward": Rule(inner=sums.overlapping)}
for _name in (
    *(f"upsample_{mode}" for mode in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
    *(f"_upsample_{mode}_aa" for mode in ("bilinear2d", "bicubic2d")),
):
    RULES |= dict.fromkeys((_name, f"{_name}_backward"), Rule(inner=sums.interpolation))
