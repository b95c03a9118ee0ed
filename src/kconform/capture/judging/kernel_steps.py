"""Roundings that correct kernels make inside one ATen op, and that the suite's references never meet."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.capture.schema import Named, Schema
from kconform.noise import estimating, in_float32, rounding_error, steps

_schema = cache(Schema)
_CPU = torch._C.DispatchKeySet(torch.DispatchKey.CPU)


def _scaled_addend(a: Named) -> Any:
    """A number is rounded to the tensor's dtype, and a multiple before it is added."""
    other, alpha = a["other"], a["alpha"]
    is_plain = alpha == 1 and isinstance(other, Tensor) and other.dim()
    return None if is_plain else other * alpha


# The size of a term that is rounded before it meets another, which may cancel it.
_TERMS: dict[str, Callable[[Named], Any]] = {
    "add": _scaled_addend,
    "sub": _scaled_addend,
    "rsub": lambda a: a["other"] if a["alpha"] == 1 else a["self"].abs() * a["alpha"] + abs(a["other"]),
    "addcmul": lambda a: 1.5 * a["value"] * a["tensor1"] * a["tensor2"],
    "addcdiv": lambda a: 2 * a["value"] * a["tensor1"] / a["tensor2"],
    "lerp": lambda a: (a["end"] - a["self"]) * (1.5 * a["weight"]),
}


@in_float32()
def _batch_norm(a: Named) -> tuple[Tensor, ...]:
    x, axes = a["input"], (0, *range(2, a["input"].dim()))
    mean: Any = a.get("running_mean")
    variance: Any = a.get("running_var")
    if a.get("training", a["updates"]):
        stored = mean, variance
        mean, variance = x.mean(axes), steps.variance(x, axes, 0)
        count = x.numel() / x.shape[1]
        for running, value in zip(stored, (mean, variance * (count / max(count - 1, 1))), strict=True):
            if running is not None:
                running.copy_(running * (1 - a["momentum"]) + value * a["momentum"])
    inverse = (variance + a["eps"]).rsqrt()
    gain = inverse if a["weight"] is None else inverse * a["weight"]
    shift = -mean * gain if a["bias"] is None else a["bias"] - mean * gain
    shape = (-1, *[1] * (x.dim() - 2))
    # Kernels fold the mean into the shift, and so round at the size of x.
    return x * gain.view(shape) + shift.view(shape), mean, inverse


_BATCH_NORMS = (
    "native_batch_norm",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_with_update",
)


class KernelSteps(TorchDispatchMode):
    """It lies above a noisy run's mode, which disturbs the steps."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, _schema(func)
        if schema.base.startswith("_foreach_"):
            # The CPU's kernel calls the plain op on each tensor.
            with self:
                return func.redispatch(_CPU, *args, **kwargs)
        if schema.base in _BATCH_NORMS and not schema.outs:
            named = schema.named(args, kwargs) | {"updates": schema.base.endswith("with_update")}
            y, *statistics = _batch_norm(named)
            return y * 1, *statistics, *[y.new_empty(0)] * (len(schema.returns) - 3)
        if schema.base not in _TERMS:
            return func(*args, **kwargs)
        with estimating():
            term = _TERMS[schema.base]({**schema.defaults, **schema.named(args, kwargs)})
        result = func(*args, **kwargs)
        if term is not None and not isinstance(term, complex) and result.is_floating_point():
            error = rounding_error(torch.as_tensor(term, dtype=result.dtype).expand_as(result))
            with in_float32():
                result.add_(error)
        return result


def takes_steps(schema: Schema) -> bool:
    """Whether a noisy run of this op needs the mode above."""
    is_batch_norm = "batch_norm" in schema.base and "backward" not in schema.base
    return schema.base in _TERMS or schema.base.startswith("_foreach_") or is_batch_norm
