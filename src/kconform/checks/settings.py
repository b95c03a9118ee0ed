"""Undoing a kernel's changes to global state, so that they reach no later case."""

from __future__ import annotations

import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType
from typing import Any

import torch
import torch.utils.deterministic

from kconform.backend import SUITE_PACKAGE

_Setting = tuple[Callable[[], Any], Callable[[Any], Any]]
_SMALLEST = sys.float_info.min
# Under torch.backends. The older TF32 switches come first, since setting one also sets the newer.
_SWITCHES = (
    "mkldnn.enabled",
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "cudnn.allow_tf32",
    "cuda.matmul.allow_tf32",
    "cuda.matmul.allow_fp16_accumulation",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "fp32_precision",
    "cuda.matmul.fp32_precision",
    "mkldnn.matmul.fp32_precision",
)
_PATCHABLE = (torch, torch.Tensor, torch.nn.functional)


def _attribute(owner: object, path: str) -> _Setting:
    parent, _, name = path.rpartition(".")

    def put(value: object) -> None:
        setattr(operator.attrgetter(parent)(owner) if parent else owner, name, value)

    return partial(operator.attrgetter(path), owner), put


def _attention_kernel(name: str) -> _Setting:
    switches = torch.backends.cuda
    return getattr(switches, f"{name}_sdp_enabled"), getattr(switches, f"enable_{name}_sdp")


def _set_environment(wanted: Mapping[bytes, bytes]) -> None:
    for name in os.environb.keys() - wanted.keys():
        del os.environb[name]
    os.environb.update(wanted)


def _set_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # type: ignore[attr-defined]


def _default_device() -> torch.device | None:
    """torch.get_default_device would start the device."""
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return context and context.device


_DEFAULTS: list[_Setting] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (_default_device, torch.set_default_device),
]
_SETTINGS: list[_Setting] = [
    # First, since the others may warn as they are set.
    (lambda: list(warnings.filters), _set_warning_filters),
    *_DEFAULTS,
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    *(
        (partial(torch.is_autocast_enabled, device), partial(torch.set_autocast_enabled, device))
        for device in ("cpu", "cuda")
    ),
    *map(partial(_attribute, torch.backends), _SWITCHES),
    *map(_attention_kernel, ("flash", "mem_efficient", "math", "cudnn")),
    _attribute(torch.utils.deterministic, "fill_uninitialized_memory"),
    (lambda: _SMALLEST / 2 == 0, torch.set_flush_denormal),
    (os.getcwd, os.chdir),
    (sys.getrecursionlimit, sys.setrecursionlimit),
    _attribute(sys, "stdout"),
    _attribute(sys, "stderr"),
]
# Copying os.environ through its public interface takes a hundred times as long.
_ENVIRONMENT: list[_Setting] = [(os.environb._data.copy, _set_environment)]  # type: ignore[attr-defined]


def _read(getter: Callable[[], Any]) -> Any:
    try:
        return getter()
    except (RuntimeError, OSError, AttributeError):
        # An older torch lacks the switch, or refuses to report it once its two TF32 interfaces were mixed.
        return None


def _restore(settings: list[_Setting], values: list[Any]) -> None:
    for (getter, setter), value in zip(settings, values, strict=True):
        if _read(getter) != value:
            with suppress(RuntimeError, OSError, TypeError):
                setter(value)


def _values(settings: list[_Setting]) -> list[Any]:
    return [_read(getter) for getter, _ in settings]


def _unpatch(owner: Any, before: dict[str, Any], imported: bool) -> None:
    now = vars(owner)
    # Quick, since identical values are not compared. A replacement may be an array that refuses to be.
    with suppress(RuntimeError, ValueError):
        if now == before:
            return
    for name, value in list(now.items()):
        if value is before.get(name) or not callable(value):
            continue
        # A library that patches torch as it is imported will not do so again.
        home = value.__globals__.get("__name__", "") if type(value) is FunctionType else SUITE_PACKAGE
        if imported and not home.startswith(SUITE_PACKAGE):
            continue
        if name in before:
            setattr(owner, name, before[name])
        elif owner is torch.Tensor and hasattr(torch._C.TensorBase, name):
            delattr(owner, name)


@contextmanager
def settings_restored() -> Iterator[None]:
    settings, environment = _values(_SETTINGS), _values(_ENVIRONMENT)
    namespaces = [vars(owner).copy() for owner in _PATCHABLE]
    modules = len(sys.modules)
    function_modes, dispatch_modes, inference = _open_modes()
    try:
        yield
    finally:
        imported = list(sys.modules)[modules:] if len(sys.modules) > modules else []
        for owner, before in zip(_PATCHABLE, namespaces, strict=True):
            _unpatch(owner, before, bool(imported))
        _restore(_SETTINGS, settings)
        if all(name.partition(".")[0] in ("torch", *sys.stdlib_module_names) for name in imported):
            # A library may set variables as it is imported, and then depends on them.
            _restore(_ENVIRONMENT, environment)
        if _open_modes() != (function_modes, dispatch_modes, inference):
            _close_modes(function_modes, dispatch_modes, inference)


def _open_modes() -> tuple[int, int, bool]:
    return (
        torch._C._len_torch_function_stack(),
        torch._C._len_torch_dispatch_stack(),
        torch.is_inference_mode_enabled(),
    )


_left_open: list[object] = []


def _close_modes(function_modes: int, dispatch_modes: int, inference: bool) -> None:
    """Enough for this case's checks to finish. The process is not trusted with another."""
    _left_open.append(guard := torch.inference_mode(inference))
    guard.__enter__()
    while torch._C._len_torch_function_stack() > function_modes:
        _left_open.append(torch._C._pop_torch_function_stack())
    while torch._C._len_torch_dispatch_stack() > dispatch_modes:
        _left_open.append(torch._C._pop_torch_dispatch_stack(None))


def beyond_repair() -> bool:
    """Whether a kernel has done what cannot be undone, so that the process must be replaced."""
    return bool(_left_open) or any(getattr(stream, "closed", False) for stream in (sys.stdout, sys.stderr))


class KernelDefaults:
    """The default dtype and device that a backend's set-up chose. They hold for its kernels, not for us."""

    def __init__(self) -> None:
        self._chosen = _values(_DEFAULTS)
        self.leave()
        torch.set_grad_enabled(True)

    def enter(self) -> None:
        _restore(_DEFAULTS, self._chosen)

    def leave(self) -> None:
        _restore(_DEFAULTS, [torch.float32, None])
