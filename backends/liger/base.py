from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Backend, Session, Unsupported, called

from .._shared import triton_setup
from .._shared.vendor_library import import_library

backend = Backend("liger", description="Liger Kernel's Triton kernels", libraries=["liger-kernel"])

FUNCTIONAL = "liger_kernel.transformers.functional"
# Its kernels compute in float32.
DTYPES = ("float16", "bfloat16", "float32")
# The norms and activations hold a row in one block, and raise beyond this width.
MAX_WIDTH = 65536
# A row takes the interpreter about 5 ms forward and backward, and a case makes two calls or more.
MAX_INTERPRETED_ROWS = 72


@backend.setup
def load(session: Session) -> None:
    triton_setup.start(session)
    import_library(FUNCTIONAL)


def call(function: str, x: Tensor, *arguments: object, rows: int | None = None, **options: object) -> Any:
    """Call a kernel that launches one program for each row of `x`."""
    triton_setup.limit_grid(x.shape[:-1].numel() if rows is None else rows, x.numel(), MAX_INTERPRETED_ROWS)
    called(f"{FUNCTIONAL}.{function}")
    return getattr(import_library(FUNCTIONAL), function)(x, *arguments, **options)


def in_one_block(x: Tensor) -> Tensor:
    if x.shape[-1] > MAX_WIDTH:
        raise Unsupported(f"a row must fit in one block of {MAX_WIDTH} elements")
    return x
