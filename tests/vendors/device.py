"""A pretend accelerator: CPU memory that is marked as being on the device.

Inside `SimulatedDevice`, marked tensors report that device, torch refuses to mix them with host tensors,
and `.to()`, `.cpu()` and `device=` move data between the two. A stand-in for a vendor's function, under
`@device_function`, refuses host tensors. Outside the simulation (in a backward pass, say) nothing is checked.
"""

import functools
import inspect

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

HOST = torch.device("cpu")
_TENSOR = torch.Tensor
_INDEXING = (_TENSOR.__getitem__, _TENSOR.__setitem__)
_running = []


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, _TENSOR)]


def on_device(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "simulated", False)


def put_on_device(value):
    """Mark the memory of every tensor in `value`, and return it."""
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in(value):
            tensor.untyped_storage().simulated = True
    return value


def device_function(function=None, *, host=()):
    """Make a stand-in refuse host tensors, except the arguments named in `host`, which must be there.

    Its body runs as plain CPU code, and what it returns is on the device.
    """
    if function is None:
        return functools.partial(device_function, host=host)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args, **kwargs):
        if not _running or not torch._C._is_torch_function_mode_enabled():
            return function(*args, **kwargs)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if any(on_device(tensor) == (name in host) for tensor in tensors_in(value)):
                where = "the CPU, but is on the device" if name in host else "the device, but is on the CPU"
                raise RuntimeError(f"{function.__name__}: {name} must be on {where}")
        with torch._C.DisableTorchFunction():
            return put_on_device(function(*args, **kwargs))

    return checked


class SimulatedDevice(TorchFunctionMode):
    def __init__(self, device_type):
        super().__init__()
        self.type = device_type
        # Only a vendor's extension can teach torch a new device type; until then it has this name.
        self.device = torch.device("cuda" if device_type == "cuda" else "privateuseone", 0)

    def __enter__(self):
        _running.append(self)
        return super().__enter__()

    def __exit__(self, *error):
        _running.pop()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if attribute := getattr(getattr(function, "__self__", None), "__name__", None):
            facts = {"device": self.device, "is_cpu": False, f"is_{self.type}": True}
            if attribute in facts and on_device(args[0]):
                return facts[attribute]
        if function is _TENSOR.cpu or function is _TENSOR.cuda:
            return self._move(args[0], function is _TENSOR.cuda)
        if function is _TENSOR.to:
            return self._to(*args, **kwargs)
        if function is _TENSOR.numpy and on_device(args[0]):
            raise TypeError(f"can't convert {self.type} tensor to numpy")
        if kwargs.get("device") is not None and self._place(kwargs["device"]) is not None:
            made = function(*args, **kwargs | {"device": HOST})
            if any(made is each for each in args):  # as_tensor may hand back its argument
                return self._move(made, self._place(kwargs["device"]))
            return put_on_device(made) if self._place(kwargs["device"]) else made

        # As on real devices, host scalars and host indices may meet device tensors, and copy_ crosses over.
        operands = tensors_in(args, kwargs)
        there = any(map(on_device, operands))
        if function is _TENSOR.copy_ or (function in _INDEXING and on_device(args[0])):
            there = on_device(args[0])
        elif there and any(each.dim() and not on_device(each) for each in operands):
            name = getattr(function, "__name__", function)
            raise RuntimeError(f"{name}: found tensors on both {self.type} and the CPU")
        result = function(*args, **kwargs)
        return put_on_device(result) if there else result

    def _place(self, device):
        """True for the simulated device, False for the host, None for whatever is neither."""
        if isinstance(device, _TENSOR):
            return on_device(device)
        if type(device) is int:
            return True
        kind = str(device).partition(":")[0]
        return {self.type: True, self.device.type: True, "cpu": False}.get(kind)

    def _to(self, tensor, *args, **kwargs):
        target = kwargs.get("device", args[0] if args else None)
        wanted = self._place(target)
        if wanted is None:
            result = tensor.to(*args, **kwargs)
            return put_on_device(result) if on_device(tensor) else result
        if "device" in kwargs:
            kwargs["device"] = HOST
        elif not isinstance(target, _TENSOR):
            args = (HOST, *args[1:])
        return self._move(tensor.to(*args, **kwargs), wanted)

    @staticmethod
    def _move(tensor, to_device):
        if on_device(tensor) == to_device:
            return tensor
        return put_on_device(tensor.clone()) if to_device else tensor.clone()
