"""For the general ops: the shape that a case states, its dtypes, and triggers on both."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .types import Change

Trigger = Callable[[Any], object]
INTEGERS = ("int64", "int32", "int8", "uint8")
EVERY_DTYPE = ("float32", "float16", "bfloat16", "float64", *INTEGERS, "bool")


def shape(case: Any) -> list[int]:
    sizes = [case.shapes[f"d{axis}"] for axis in range(6)]
    used = max((axis + 1 for axis, size in enumerate(sizes) if size != 1), default=1)
    return sizes[: used if case.rank is None else case.rank] or [1]


def more_than(size: Callable[[Any], int], limit: int) -> Trigger:
    return lambda case: size(case) > limit


def with_fn(*names: str) -> Trigger:
    return lambda case: case.fn in names


def through(dtype: torch.dtype) -> Change:
    return lambda x: x.to(dtype).to(x.dtype)


def widened(x: Tensor) -> Tensor:
    return x.float() if x.is_floating_point() and x.element_size() < 4 else x


def flushed(x: Tensor) -> Tensor:
    """Without the subnormals of its dtype."""
    return x.where(~(x.abs() < torch.finfo(x.dtype).tiny), x * 0)
