"""Graphs for the simulated MLU. One replays torch's ops and the library's calls, on the same memory."""

import functools
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from kconform import conversion
from kconform.checks.device import Device

from ..device import device_function, put_on_device, tensors_in
from . import tmo, torch_mlu_standin

_READS = ("tolist", "item", "__bool__", "__int__", "__float__", "__index__", "cpu", "nonzero", "tensor")
# Their Python code reads the lengths on the host.
_READING = ("causal_conv1d", "causal_conv1d_fn", "chunk_gated_delta_rule")
_capturing = []


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def record(self, function, args, kwargs):
        self.steps.append((function, args, kwargs, result := function(*args, **kwargs)))
        return result

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return op(*args, **kwargs or {}) if op.is_view else self.record(op, args, kwargs or {})

    def replay(self):
        for function, args, kwargs, result in self.steps:
            for old, new in zip(tensors_in(result), tensors_in(function(*args, **kwargs)), strict=True):
                old.copy_(new)


class WithoutTheHost(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        is_masking = name.endswith("item__") and any(each.dtype == torch.bool for each in tensors_in(args[1]))
        if name in _READS or is_masking:
            raise RuntimeError(f"{name} is not permitted while the stream is capturing")
        return function(*args, **kwargs or {})


class WithGraphs(Device):
    has_graphs = True

    def new_graph(self):
        return (graph := Graph()), _capture(graph)


@contextmanager
def _capture(graph):
    _capturing.append(graph)
    try:
        with WithoutTheHost(), graph:
            yield
    finally:
        _capturing.pop()


def _as_one_launch(function):
    checked = device_function(function)

    @functools.wraps(function)
    def launch(*args, **kwargs):
        if not _capturing:
            with conversion():  # a vendor's kernel is no fallback to torch
                return checked(*args, **kwargs)
        if function.__name__ in _READING:
            raise RuntimeError(f"{function.__name__} reads the device while the stream is capturing")
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            return put_on_device(_capturing[-1].record(function, args, kwargs))

    return launch


def install():
    torch_mlu_standin.install(capturing=lambda: bool(_capturing))
    tmo.install("tmo-1.12", _as_one_launch)
