"""Undoing a kernel's changes to global settings, so that they reach neither our reference nor a later case."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return partial(getattr, owner, name), partial(setattr, owner, name)


_SMALLEST = sys.float_info.min

_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu")),
    (lambda: _SMALLEST / 2 == 0, torch.set_flush_denormal),
    (torch.overrides._get_current_function_mode, lambda mode: torch.set_default_device(None)),
    (os.getcwd, os.chdir),
    _attribute(torch.backends.mkldnn, "enabled"),
    _attribute(sys, "stdout"),
    _attribute(sys, "stderr"),
]


def _read(getter: Callable[[], Any]) -> Any:
    try:
        return getter()
    except (RuntimeError, OSError):
        # torch refuses to report the precision once its two TF32 interfaces have been mixed.
        return None


@contextmanager
def settings_restored() -> Iterator[None]:
    before = [_read(getter) for getter, _ in _SETTINGS]
    try:
        yield
    finally:
        for (getter, setter), value in zip(_SETTINGS, before, strict=True):
            if _read(getter) != value:
                with suppress(RuntimeError, OSError, TypeError):
                    setter(value)


def open_modes() -> tuple[int, int, bool]:
    """torch's contexts that are in force. One that a kernel left open cannot be undone."""
    return (
        torch._C._len_torch_function_stack(),
        torch._C._len_torch_dispatch_stack(),
        torch.is_inference_mode_enabled(),
    )
