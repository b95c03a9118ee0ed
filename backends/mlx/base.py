from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kconform import Backend, Session, conversion

from .._shared.array_library import ArrayLibrary, Pullback
from .._shared.vendor_library import import_library, refusals, require

# The tensors stay on the host, and MLX moves them.
backend = Backend("mlx", "cpu", description="Apple's MLX", libraries=["mlx"], env={"MLX_ENABLE_TF32": "0"})
FLOATS = ("float32", "float16", "bfloat16")


@backend.setup
def start(session: Session) -> None:
    mx = import_library("mlx.core")
    session.versions["mlx device"] = str(mx.default_device())
    session.precision["MLX_ENABLE_TF32"] = False


def dtype_of(dtype: torch.dtype) -> Any:
    import mlx.core as mx

    return getattr(mx, "bool_" if dtype == torch.bool else str(dtype).removeprefix("torch."))


class _Mlx(ArrayLibrary):
    @conversion()
    def array(self, x: Tensor) -> Any:
        """With the tensor's strides, over a copy of the memory that it spans."""
        import mlx.core as mx

        if not x.numel():
            return mx.zeros(x.shape, dtype_of(x.dtype))
        span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
        require(span * x.itemsize < 2**31, "MLX's shapes are 32-bit, so it cannot hold what this view spans")
        memory = mx.array(x.as_strided([span], [1]).view(torch.uint8).numpy()).view(dtype_of(x.dtype))
        return mx.as_strided(memory, x.shape, x.stride())

    def tensor(self, array: Any) -> Tensor:
        import mlx.core as mx

        mx.eval(array)
        dtype = getattr(torch, str(array.dtype).removeprefix("mlx.core."))
        if not array.size:
            return torch.empty(array.shape, dtype=dtype)
        with conversion():
            memory = np.array(mx.contiguous(array).reshape(-1).view(mx.uint8))
        return torch.from_numpy(memory).view(dtype).view(array.shape)

    def vjp(self, function: Callable[..., Any], arrays: Sequence[Any]) -> tuple[Any, Pullback]:
        import mlx.core as mx

        return function(*arrays), lambda upstream: mx.vjp(function, list(arrays), [upstream])[1]

    def __call__(self, function: Callable[..., Any], *operands: Tensor | None) -> Tensor:
        with refusals("not supported on the GPU"):
            return super().__call__(function, *operands)


run = _Mlx()
