from __future__ import annotations

from kconform import Backend, Session

from .._shared import triton_setup
from .._shared.vendor_library import import_library

backend = Backend("fla", description="flash-linear-attention's Triton kernels", libraries=["fla-core"])

# Its kernels compute in float32.
DTYPES = ("float16", "bfloat16", "float32")


@backend.setup
def load(session: Session) -> None:
    triton_setup.start(session)
    import_library("fla")
