"""An emulated accelerator, `emu`, for the tests. It stands in for hardware, and proves nothing about any.

    kconform run --suite tests/device/suite --backend cpu --device emu:0 --op linear --level smoke
    PYTHONPATH=tests/device python -c "import torch, torch_emu; print(torch.ones(2, device='emu') + 1)"

Importing this module adds the device to the process for good, so a test does that only in a subprocess,
before any backward. The first import compiles for about 20 s, into $TORCH_EXTENSIONS_DIR or the virtualenv.

It is a real PrivateUse1 device, and `torch.emu` has the usual functions of `torch.cuda`. Ops are torch's CPU
kernels, also for custom ops that have one. Collectives go through gloo, on up to four devices.

- The host cannot read its memory: following `data_ptr()` crashes.
- Its caching allocator hands out used memory as it was left, from a pool for each stream.
- A stream falls behind after `stall()`, a matrix product of 512³ or more, or a wait for a stream that is
  behind. Its further work then runs only when something waits for it.
- A graph replays the launches that it captured, at the same addresses. A wait during the capture fails it.

Faults to plant in a kernel: `refuse_launch`, `access_illegal_address`.
Limits to set in a backend's set-up: `limit_memory`, `lack_float8`, `fall_back_to_cpu`.
"""

import ctypes
import sys
import warnings
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from .build import built_library

_native = ctypes.CDLL(str(built_library()))


def _variable(kind, name):
    return ctypes.POINTER(kind).in_dll(_native, name).contents


_capacity, _allocated, _reserved = (
    _variable(ctypes.c_size_t, f"{name}_bytes") for name in ("capacity", "allocated", "reserved")
)


def stall():
    """The current stream falls behind, as after a long kernel."""
    _native.stall()


def refuse_launch():
    """As a launch with an empty grid: nothing runs, and the next launch raises, once."""
    _native.refuse_launch()


def access_illegal_address():
    """The next wait for the current stream raises, and so does all that follows it."""
    _native.access_illegal_address()


def limit_memory(size, plain_errors=False):
    """With `plain_errors`, running out raises a mere RuntimeError, as older torch_npu does."""
    _capacity.value, _variable(ctypes.c_bool, "plain_errors").value = size, plain_errors


def lack_float8():
    """Nothing allocates, copies or computes in float8. A view of bytes may still have that dtype."""
    _variable(ctypes.c_bool, "float8").value = False


_fallbacks = torch.library.Library("aten", "IMPL")


def fall_back_to_cpu(op):
    """That functional ATen op runs on the host from now on. As in torch_npu, only its first call warns."""
    notices = [f"The operator '{op.name()}' is not supported on EMU and will fall back to run on the CPU."]

    def on_host(*args, **kwargs):
        if notices:
            warnings.warn(notices.pop(), stacklevel=1)
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
        return tree_map_only(torch.Tensor, lambda each: each.to("emu"), op(*args, **kwargs))

    _fallbacks.impl(op, on_host, "PrivateUse1")


Stream, Event = partial(torch.Stream, "emu"), partial(torch.Event, "emu")
current_stream, set_stream = torch.accelerator.current_stream, torch.accelerator.set_stream
current_device, set_device = torch.accelerator.current_device_index, torch.accelerator.set_device_index
synchronize = torch.accelerator.synchronize


def device(index):
    return torch.accelerator.device_index(getattr(index, "index", index))


def default_stream():
    return torch.Stream(0, current_device(), current_stream().device_type)


@contextmanager
def stream(chosen):
    before = current_stream()
    set_stream(chosen)
    try:
        yield
    finally:
        set_stream(before)


class EMUGraph:
    number = 0

    def replay(self):
        _native.replay(self.number)

    def __del__(self):
        _native.drop_graph(self.number)


@contextmanager
def graph(captured):
    """As with torch.cuda.graph, a failed capture raises anew at the end, and leaves its stream current."""
    synchronize()
    empty_cache()
    before = current_stream()
    set_stream(_capture_stream)
    captured.number = _native.begin_capture()
    try:
        yield
    finally:
        if not _native.end_capture():
            raise RuntimeError("EMU error: operation failed due to a previous error during capture")
        set_stream(before)


def is_current_stream_capturing():
    return current_stream().is_capturing()


def empty_cache():
    _native.release_cache()


def memory_allocated(device=None):
    return _allocated.value


def memory_reserved(device=None):
    return _reserved.value


def mem_get_info(device=None):
    return _capacity.value - _reserved.value, _capacity.value


def is_available():
    return True


is_initialized = is_available


def device_count():
    return 4


def get_device_name(device=None):
    return "Emulated device"


def get_device_properties(device=None):
    return SimpleNamespace(L2_cache_size=1 << 22)


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def get_rng_state(device=None):
    return torch.get_rng_state()


def set_rng_state(state, device=None):
    torch.set_rng_state(state)


def manual_seed_all(seed):
    torch.default_generator.manual_seed(seed)


def _is_in_bad_fork():
    return False


_native.install()
torch.utils.rename_privateuse1_backend("emu")
torch._register_device_module("emu", sys.modules[__name__])
torch.utils.generate_methods_for_privateuse1_backend()
dist.Backend.backend_capability["gloo"].append("emu")
# Until a tensor has been made, torch takes the device to be unused, and skips waiting for it.
torch.empty(0, device="emu")
_capture_stream = Stream()
