from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from kconform import Backend, Session, Unavailable

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .._shared.vllm_releases import FLOATS, import_layers, is_at_least
from ..vllm.base import Function
from ..vllm.layers import FLA

backend = Backend("vllm_triton", "cuda", description="vLLM's Triton kernels", libraries=["vllm"])

_COMPUTE_UNITS = 8


@backend.setup
def load(session: Session) -> None:
    triton_setup.start(session)
    if triton_setup.interpreted():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or vLLM, which finds no driver, would turn Triton off
    platform = import_library("vllm.platforms").current_platform
    if not is_at_least(35):
        raise Unavailable("This backend needs vLLM 0.35 or later.")
    if triton_setup.interpreted():
        _prepare_interpreter(session, platform)
    import_layers()


def _prepare_interpreter(session: Session, platform: Any) -> None:
    if not platform.is_unspecified():
        raise Unavailable("On the CPU, this backend needs vLLM's CUDA build on a host without a GPU.")
    platform.num_compute_units = lambda device_id=0: _COMPUTE_UNITS
    platform.get_device_name = lambda device_id=0: "interpreter"
    platform.is_pin_memory_available = lambda: False
    import_library("vllm.utils.torch_utils").PIN_MEMORY = False
    session.patches.append(f"vLLM's platform: a device with {_COMPUTE_UNITS} compute units, and no pinning")

    # The interpreter replaces Triton's functions during a launch, and misses other names for them.
    language = import_library("triton.language")
    import_library(f"{FLA}.kda")
    for module in [each for name, each in sys.modules.items() if name.startswith(FLA)]:
        for name in vars(module).keys() & {"exp", "exp2", "log", "log2"}:
            setattr(module, name, lambda x, name=name: getattr(language, name)(x))
    session.patches.append("vLLM's delta rule: exp and log are looked up in Triton as they are called")

    executor = import_library("triton.runtime.interpreter").GridExecutor
    executor.__init__ = _with_limited_grid(executor.__init__)


def _with_limited_grid(initialise: Callable[..., None]) -> Callable[..., None]:
    """Only vLLM knows its grids, so they are limited as they are launched."""

    def apply(executor: Any, function: Any, names: Any, grid: Any, *others: Any, **options: Any) -> None:
        def limited(arguments: dict[str, Any]) -> Any:
            # On a copy: the convolution's function puts torch's tensors back among the converted arguments.
            sizes = grid(dict(arguments)) if callable(grid) else grid
            triton_setup.limit_grid(math.prod(sizes), 0)
            return sizes

        initialise(executor, function, names, limited, *others, **options)

    return apply


def kernel(op: str, dtypes: Iterable[str] = FLOATS, **declared: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        @functools.wraps(function)
        def limited(**arguments: Any) -> Any:
            # A program may loop over a whole operand, in small steps.
            elements = sum(each.numel() for each in arguments.values() if isinstance(each, Tensor))
            triton_setup.limit_grid(0, 16 * elements)
            return function(**arguments)

        backend.kernel(op, backward=False, dtypes=dtypes, **declared)(limited)
        return function

    return register
