from kconform import Backend

backend = Backend(
    "onnxruntime_contrib",
    extends="onnxruntime",
    inherit=[],
    description="ONNX Runtime's com.microsoft operators, forward only",
)
