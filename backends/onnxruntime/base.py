from kconform import Backend

from .._shared.onnx_operator import start

backend = Backend(
    "onnxruntime",
    description="ONNX Runtime's operators, forward only",
    libraries=["onnx"],
    env={"ORT_DISABLE_TELEMETRY": "1"},
)
backend.setup(start)

# An attribute such as a scale or an epsilon is float32, too coarse for a float64 case.
DTYPES = ("float16", "bfloat16", "float32")
