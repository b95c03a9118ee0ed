"""Making a recorded call again. Reproducers carry this, so it needs only torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from kconform.backend import Kernel, Unsupported
from kconform.capture.schema import ATEN, schema_named
from kconform.contract.layouts import GRADIENT

_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


def encoded(value: Any, key: str) -> Any:
    """An argument as JSON. A tensor becomes its key."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Tensor):
        return {"tensor": key}
    if isinstance(value, (list, tuple)):
        return [encoded(each, f"{key}[{at}]") for at, each in enumerate(value)]
    if isinstance(value, _CONSTANTS):
        return {"torch": str(value).removeprefix("torch.")}
    if isinstance(value, torch.device):
        return {"device": value.type}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    raise Unsupported(f"it takes an argument of the type {type(value).__name__}")


def decoded(value: Any, tensors: Mapping[str, Tensor], devices: Mapping[str, str] | None = None) -> Any:
    """`devices` maps the recorded types of device to those here. Any other is the CPU."""
    match value:
        case list():
            return [decoded(each, tensors, devices) for each in value]
        case {"tensor": key}:
            return tensors[key]
        case {"torch": name} if isinstance(getattr(torch, name, None), _CONSTANTS):
            return getattr(torch, name)
        case {"device": kind}:
            return torch.device((devices or {}).get(kind, "cpu"))
        case {"complex": [real, imaginary]}:
            return complex(real, imaginary)
    return value


def placed(described: Mapping[str, Any], device: str) -> Tensor:
    """A tensor with the recorded strides. Its gaps hold NaN, and so does all of one that is only written."""
    dtype, shape, strides, offset = (described[key] for key in ("dtype", "shape", "strides", "offset"))
    span = 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    filler = bytearray(b"\xff" if dtype.is_floating_point else b"\x00") * (
        (offset + span + 1) * dtype.itemsize
    )
    buffer = torch.frombuffer(filler, dtype=torch.uint8).view(dtype)
    if (values := described["values"]) is not None:
        distinct = tuple(slice(None) if step else slice(1) for step in strides)
        buffer.as_strided(shape, strides, offset)[distinct].copy_(values[distinct])
    return buffer.to("cpu" if described["on_host"] else device, copy=True).as_strided(shape, strides, offset)


class Invocation:
    """`described` is what `Call.described` gives."""

    def __init__(self, described: Mapping[str, Any], device: str) -> None:
        self._described, self._device = described, device
        self.tensors = {key: placed(each, device).detach() for key, each in described["tensors"].items()}
        devices = {described["device"].partition(":")[0]: device}
        self.arguments = {
            name: decoded(value, self.tensors, devices) for name, value in described["arguments"].items()
        }

    def run(self, kernel: Kernel | None = None) -> dict[str, Tensor]:
        """An ATen op needs no kernel."""
        described, before = self._described, torch.get_default_dtype()
        upstream = described["upstream"] if kernel is None or kernel.backward else {}
        leaves = {key: self.tensors[key].requires_grad_() for key in described["wanted"] if upstream}
        torch.set_default_dtype(described["default_dtype"])
        try:
            with torch.set_grad_enabled(bool(leaves)):
                results = self._forward(kernel)
            if leaves:
                seeds = [placed(each, self._device) for each in upstream.values()]
                torch.autograd.backward([results[name] for name in upstream], seeds)
        finally:
            torch.set_default_dtype(before)
        return results | {GRADIENT + key: each.grad for key, each in leaves.items() if each.grad is not None}

    def _forward(self, kernel: Kernel | None) -> dict[str, Tensor]:
        op, arguments = self._described["op"], self.arguments
        if kernel is None:
            assert op.startswith(ATEN)
            schema = schema_named(op)
            return schema.results(arguments, schema.op(**arguments))
        taken = {name: each for name, each in arguments.items() if kernel.takes(name)}
        returned = kernel.function(**taken)
        values: Sequence[Tensor] = returned if isinstance(returned, (tuple, list)) else [returned]
        return dict(zip(self._described["outputs"], values, strict=False))
