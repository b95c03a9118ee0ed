"""The backend, and the choice between a kernel of the CUDA build and one of the CPU build."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable

from .._shared.vendor_library import import_library, require, takes
from .._shared.vllm_releases import FLOATS, OPS, import_layers, is_at_least

Function = TypeVar("Function", bound=Callable[..., Any])

backend = Backend(
    "vllm", "cuda", description="The kernels that vLLM serves with, on CUDA or the CPU", libraries=["vllm"]
)
_CPU_KERNELS: dict[str, Callable[..., Any]] = {}


@backend.setup
def load(session: Session) -> None:
    import_library(OPS)
    # That import only logs a warning when the compiled extension does not load.
    if not hasattr(torch.ops._C, "rms_norm"):
        raise Unavailable("vllm is installed, but its compiled ops did not load.")
    is_cpu_build = hasattr(torch.ops._C, "mla_decode_kvcache")
    if session.device_type == "cpu" and not (is_cpu_build and is_at_least(35)):
        raise Unavailable("On the CPU, this backend needs the CPU build of vLLM 0.35 or later.")
    if session.device_type != "cpu" and is_cpu_build:
        raise Unavailable("This is vLLM's CPU build: use --device cpu.")
    if is_at_least(35):
        import_layers()


def kernel(op: str, dtypes: Iterable[str] = FLOATS, **declared: Any) -> Callable[[Function], Function]:
    """Register the adapter for the CUDA build. On the CPU, the one under `on_cpu` runs instead."""

    def register(on_gpu: Function) -> Function:
        @functools.wraps(on_gpu)
        def by_device(**arguments: Any) -> Any:
            if not any(isinstance(each, Tensor) and each.is_cpu for each in arguments.values()):
                return on_gpu(**arguments)
            require(op in _CPU_KERNELS, "no kernel that all of vLLM's CPU builds have computes this op")
            return _CPU_KERNELS[op](**_taken_by(_CPU_KERNELS[op], arguments, on_gpu))

        backend.kernel(op, backward=False, dtypes=dtypes, **declared)(by_device)
        return on_gpu

    return register


def on_cpu(op: str) -> Callable[[Function], Function]:
    """Register the adapter for the CPU build. It may name fewer options than that for CUDA."""

    def register(function: Function) -> Function:
        _CPU_KERNELS[op] = function
        return function

    return register


def _taken_by(
    function: Callable[..., Any], arguments: dict[str, Any], declared: Callable[..., Any]
) -> dict[str, Any]:
    parameters = inspect.signature(declared).parameters
    taken = {name: value for name, value in arguments.items() if takes(function, name)}
    for name in sorted(arguments.keys() - taken.keys()):
        is_unset = not isinstance(arguments[name], Tensor) and arguments[name] == parameters[name].default
        require(is_unset, f"vLLM's CPU kernel does not take {name}")
    return taken


def row_numbers(rows: Tensor, *, extra: int = 0, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.arange(len(rows) + extra, dtype=dtype, device=rows.device)
