from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable

from .._shared.vendor_library import import_library, refusals, release

backend = Backend(
    "flashinfer",
    "cuda",
    description="FlashInfer's attention, layers, sampling and products",
    libraries=["flashinfer-python", "flashinfer-jit-cache", "flashinfer-cubin", "nvidia-cutlass-dsl"],
)

Function = TypeVar("Function", bound=Callable[..., Any])

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32")
WORKSPACE_FULL = "Increase the workspace buffer size"
_WORKSPACE_BYTES = 512 << 20
# Any call may need a kernel that this machine can neither compile nor download.
_within_installation = refusals(
    "Could not find nvcc", "JIT compilation is disabled", "FLASHINFER_NO_DOWNLOAD is set", WORKSPACE_FULL
)


@backend.setup
def load(session: Session) -> None:
    if release(import_library("flashinfer")) < (0, 6):
        raise Unavailable("The installed FlashInfer is older than 0.6.")


def kernel(
    op: str,
    calls: str,
    dtypes: tuple[str, ...] = HALVES,
    prepare: Callable[..., None] | None = None,
    **options: Any,
) -> Callable[[Function], Function]:
    """`backend.kernel`, for a function that `calls` names within flashinfer."""

    def register(function: Function) -> Function:
        step = _within_installation(prepare) if prepare else None
        declared = backend.kernel(
            op, dtypes=dtypes, backward=False, calls=f"flashinfer.{calls}", prepare=step, **options
        )
        declared(_within_installation(function))
        return function

    return register


@cache
def workspace(device: torch.device) -> Tensor:
    """The scratch memory that all wrappers share. It must start as zeros."""
    return torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device=device)
