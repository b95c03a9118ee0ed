"""A stand-in for CUDA graphs. A capture records each call with its arguments, and a replay makes them again.

So a replay sees new contents of tensors, but keeps every number that the host passed.
"""

import functools

import torch
from torch.overrides import TorchFunctionMode

from kconform.checks.device import Device

from ..device import device_function, tensors_in

_NEED_THE_HOST = {
    *("tolist", "item", "numpy", "__bool__", "__int__", "__float__", "__index__"),
    *("nonzero", "bincount", "masked_select", "tensor", "new_tensor"),
}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_capturing = []


def is_capturing():
    return bool(_capturing)


def launch(function):
    """A device function that a graph records as one step."""
    checked = device_function(function)

    @functools.wraps(function)
    def recorded(*args, **kwargs):
        result = checked(*args, **kwargs)
        if _capturing and torch._C._is_torch_function_mode_enabled():
            _capturing[-1].steps.append((function, args, kwargs, result))
        return result

    return recorded


class Graph(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __enter__(self):
        _capturing.append(self)
        return super().__enter__()

    def __exit__(self, *error):
        _capturing.pop()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        by_mask = name in _INDEXING and any(each.dtype == torch.bool for each in tensors_in(args[1]))
        if by_mask or name in _NEED_THE_HOST:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({name})")
        result = function(*args, **kwargs)
        if name.endswith("_") or tensors_in(result):
            self.steps.append((function, args, kwargs, result))
        return result

    def replay(self):
        for function, args, kwargs, result in self.steps:
            for kept, new in zip(tensors_in(result), tensors_in(function(*args, **kwargs)), strict=True):
                if kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


class DeviceWithGraphs(Device):
    has_graphs = True

    def new_graph(self):
        graph = Graph()
        return graph, graph
