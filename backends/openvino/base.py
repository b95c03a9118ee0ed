from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from kconform import Backend, Session, Unsupported, conversion

from .._shared.vendor_library import import_library

backend = Backend(
    "openvino", "cpu", description="OpenVINO's CPU plugin, forward only", libraries=["openvino"]
)
FLOATS = ("float32", "float16", "bfloat16")
# The plugin narrows float64 and int64, as its manual says.
NUMBERS = (*FLOATS, "int32", "int8", "uint8")

_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.int64: "i64"}
_TYPES |= {torch.int32: "i32", torch.int8: "i8", torch.uint8: "u8", torch.bool: "boolean"}
# Without it, the plugin runs float32 models in bfloat16 on some processors.
_CONFIG = {"EXECUTION_MODE_HINT": "ACCURACY"}


@cache
def _core() -> Any:
    return import_library("openvino").Core()


@backend.setup
def start(session: Session) -> None:
    _core()
    session.precision.update(_CONFIG)


def element_type(dtype: torch.dtype) -> Any:
    import openvino

    if dtype not in _TYPES:
        raise Unsupported(f"the CPU plugin does not compute in {dtype}")
    return getattr(openvino.Type, _TYPES[dtype])


def run_all(build: Callable[..., Any], *operands: Tensor | None) -> list[Tensor]:
    """Compiles a model and runs it. `build` gets the opset and a node, or None, for each operand."""
    import openvino
    from openvino import opset15

    with conversion():
        nodes = [None if x is None else opset15.parameter(x.shape, element_type(x.dtype)) for x in operands]
        model = openvino.Model(build(opset15, *nodes).outputs(), [each for each in nodes if each is not None])
        config = {**_CONFIG, "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        request = _core().compile_model(model, "CPU", config).create_infer_request()
        for at, x in enumerate(x for x in operands if x is not None):
            if x.numel():
                _shared(request.get_input_tensor(at)).copy_(x)
    request.infer()
    with conversion():
        return [_shared(each).clone() for each in request.output_tensors]


def run(build: Callable[..., Any], *operands: Tensor | None) -> Tensor:
    return run_all(build, *operands)[0]


def _shared(tensor: Any) -> Tensor:
    dtype = next(each for each in _TYPES if element_type(each) == tensor.element_type)
    if not tensor.size:
        return torch.empty(tuple(tensor.shape), dtype=dtype)
    return torch.from_numpy(tensor.data.reshape(-1).view("uint8")).view(dtype).view(tuple(tensor.shape))
