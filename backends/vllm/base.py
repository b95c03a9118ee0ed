from __future__ import annotations

import torch

from kconform import Backend, Session, Unavailable

from .._shared.vendor_library import import_library
from .._shared.vllm_releases import OPS

backend = Backend("vllm", "cuda", description="vLLM's CUDA custom ops", libraries=["vllm"])


@backend.setup
def load(session: Session) -> None:
    import_library(OPS)
    # That import only logs a warning when the compiled extension does not load.
    if not hasattr(torch.ops._C, "rms_norm"):
        raise Unavailable("vllm is installed, but its compiled CUDA ops did not load.")
