from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from kconform import Backend, Session, Unavailable, conversion

from .._shared.array_library import ArrayLibrary, Pullback
from .._shared.vendor_library import import_library

backend = Backend("jax", description="JAX's functions, compiled by XLA", libraries=["jax", "jaxlib"])
FLOATS = ("float32", "float16", "bfloat16")
# XLA keeps the code of every shape that it has met.
_CALLS_BETWEEN_CLEARING = 256


@backend.setup
def start(session: Session) -> None:
    jax = import_library("jax")
    jax.config.update("jax_platforms", session.device_type)
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    try:
        jax.devices()
    except RuntimeError as error:
        raise Unavailable(f"JAX has no device of the type {session.device_type}.") from error
    session.precision["jax_default_matmul_precision"] = jax.config.jax_default_matmul_precision


class _Jax(ArrayLibrary):
    _calls = itertools.count(1)

    @conversion()
    def array(self, x: Tensor) -> Any:
        import jax

        # Its arrays have no strides, and never change.
        return jax.numpy.from_dlpack(x.clone(memory_format=torch.contiguous_format))

    def tensor(self, array: Any) -> Tensor:
        array.block_until_ready()
        with conversion():
            return from_dlpack(array).clone()

    def vjp(self, function: Callable[..., Any], arrays: Sequence[Any]) -> tuple[Any, Pullback]:
        import jax

        y, pullback = jax.vjp(function, *arrays)
        return y, pullback

    def __call__(self, function: Callable[..., Any], *operands: Tensor | None) -> Tensor:
        import jax

        if not next(self._calls) % _CALLS_BETWEEN_CLEARING:
            jax.clear_caches()
        return super().__call__(function, *operands)


run = _Jax()
