from kconform import Backend

from . import _kernels

backend = Backend("bench")
for op in ("linear", "ffn", "attention", "rms_norm", "rope"):
    backend.kernel(op)(getattr(_kernels, op))
