"""Short names for the types and dtypes that every family uses."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

HALVES = ("float16", "bfloat16")
Kernel = Callable[..., Any]
Pair = tuple[Tensor, Tensor]
Change = Callable[[Tensor], Tensor]
