"""Running one ONNX operator on torch tensors, as a model of a single node."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kconform import Session, Unavailable, Unsupported, called, conversion

from .vendor_library import import_library

MICROSOFT = "com.microsoft"
OPSETS = {"": 23, MICROSOFT: 1}
# Each device type's execution provider, and ONNX Runtime's name for that device's memory.
PROVIDERS = {
    "cpu": ("CPUExecutionProvider", "cpu"),
    "cuda": ("CUDAExecutionProvider", "cuda"),
    "npu": ("CANNExecutionProvider", "cann"),
}
_ELEMENT_TYPES = {
    torch.bool: "BOOL",
    torch.uint8: "UINT8",
    torch.int8: "INT8",
    torch.int32: "INT32",
    torch.int64: "INT64",
    torch.float8_e4m3fn: "FLOAT8E4M3FN",
    torch.float16: "FLOAT16",
    torch.bfloat16: "BFLOAT16",
    torch.float32: "FLOAT",
    torch.float64: "DOUBLE",
}


def start(session: Session) -> None:
    import_library("onnx")
    runtime = import_library("onnxruntime")
    runtime.disable_telemetry_events()
    runtime.set_default_logger_severity(4)  # Errors are raised as well as logged.
    # The module's own version, because each accelerator's build has another distribution name.
    session.versions["onnxruntime"] = runtime.__version__
    provider, _ = PROVIDERS.get(session.device_type, (None, None))
    if provider not in runtime.get_available_providers():
        raise Unavailable(f"this onnxruntime has no execution provider for {session.device_type}")
    if session.device_type == "cuda":
        session.precision["CUDAExecutionProvider.use_tf32"] = False


def run(
    operator: str,
    inputs: Sequence[Tensor | None],
    outputs: Sequence[Tensor | None],
    domain: str = "",
    constants: Sequence[int] = (),
    **attributes: object,
) -> None:
    """Fill `outputs`, whose shapes ONNX Runtime checks. None leaves out an optional input or output.

    The inputs at the places `constants` become part of the model, as weights are.
    """
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    called(f"{domain or 'ai.onnx'}.{operator}")
    # ONNX tensors have no strides.
    feeds = {f"in{i}": each.contiguous() for i, each in enumerate(inputs) if each is not None}
    fetches = {f"out{i}": each for i, each in enumerate(outputs) if each is not None}
    first = feeds["in0"]
    stored = [name for place in constants if (name := f"in{place}") in feeds]
    try:
        with conversion():
            session = _load(_model(operator, domain, attributes, feeds, fetches, stored), first.device)
    except errors.NotImplemented as error:
        dtype = str(first.dtype).removeprefix("torch.")
        raise Unsupported(f"ONNX Runtime has no {dtype} kernel for {operator} on this device") from error

    feeds = {name: each for name, each in feeds.items() if name not in stored}
    binding = session.io_binding()
    memory = PROVIDERS[first.device.type][1], first.device.index or 0
    somewhere = first.new_empty(1)  # An empty tensor's address is null, which a binding refuses.
    for bind, tensors in ((binding.bind_input, feeds), (binding.bind_output, fetches)):
        for name, tensor in tensors.items():
            address = tensor.data_ptr() or somewhere.data_ptr()
            bind(name, *memory, element_type(tensor), list(tensor.shape), address)
    # torch and ONNX Runtime each have their own stream.
    getattr(torch, first.device.type).synchronize()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()


def like(x: Tensor) -> Tensor:
    """A dense output. It starts as NaN, so that an element left unwritten cannot pass by luck."""
    return x.new_full(x.shape, torch.nan)


def element_type(tensor: Tensor) -> int:
    from onnx import TensorProto

    return int(getattr(TensorProto, _ELEMENT_TYPES[tensor.dtype]))


def _model(
    operator: str,
    domain: str,
    attributes: dict[str, object],
    feeds: dict[str, Tensor],
    fetches: dict[str, Tensor],
    stored: Sequence[str],
) -> bytes:
    from onnx import helper

    def slots(prefix: str, tensors: dict[str, Tensor]) -> list[str]:
        count = int(next(reversed(tensors)).removeprefix(prefix)) + 1
        return [name if (name := f"{prefix}{i}") in tensors else "" for i in range(count)]

    def declared(tensors: dict[str, Tensor]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, element_type(each), each.shape)
            for name, each in tensors.items()
            if name not in stored
        ]

    def initializer(name: str) -> Any:
        # A single element may have any stride, which a view as bytes refuses.
        dense = feeds[name].cpu().flatten().clone(memory_format=torch.contiguous_format)
        raw = dense.view(torch.uint8).numpy().tobytes()
        return helper.make_tensor(name, element_type(feeds[name]), feeds[name].shape, raw, raw=True)

    node = helper.make_node(operator, slots("in", feeds), slots("out", fetches), domain=domain, **attributes)
    graph = helper.make_graph(
        [node], operator, declared(feeds), declared(fetches), [*map(initializer, stored)]
    )
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())


@functools.lru_cache(maxsize=1)  # A case calls its kernel twice.
def _load(model: bytes, device: torch.device) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    settings: dict[str, int] = {}
    if device.type != "cpu":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        settings["device_id"] = device.index or 0
    if device.type == "cuda":
        settings["use_tf32"] = 0
    providers = [(PROVIDERS[device.type][0], settings)]
    return onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
