"""What differs between vLLM's releases."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform import called, conversion

from .layouts import dense_rows
from .vendor_library import import_library, release, require

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32")
OPS = "vllm._custom_ops"


def ops() -> Any:
    return importlib.import_module(OPS)


def is_at_least(minor: int) -> bool:
    # A build from a checkout without tags calls itself 0.1, or nothing.
    return not (0, 2) <= release(importlib.import_module("vllm")) < (0, minor)


def reads_strides() -> bool:
    """Whether the CUDA norm and rotary kernels take strided inputs. Earlier ones assume dense memory."""
    return is_at_least(11)


def require_recent() -> None:
    """Layouts and the meaning of slots have changed in silence, so another release would be misjudged."""
    require(is_at_least(35), "this call follows the conventions of vLLM 0.35 or later")


def import_layers() -> None:
    """For a set-up function: what vLLM's layers have in common, which takes seconds."""
    import_library("vllm.v1.attention.backends.utils")


def imported(name: str) -> Any:
    """What has this dotted name. Some modules import only on the devices that have their kernels."""
    require_recent()
    module, _, attribute = name.rpartition(".")
    with conversion():  # modules make tables as they load
        return getattr(importlib.import_module(module), attribute)


def entry(name: str) -> Any:
    """As `imported`, for the function that the result is to name."""
    called(name)
    return imported(name)


def unit_scale(function: Callable[..., Any], like: Tensor) -> Tensor | float:
    """The `k_scale` and `v_scale` of an unquantised cache: once a float, now a tensor."""
    if inspect.signature(function).parameters["k_scale"].annotation in (float, "float"):
        return 1.0
    return torch.ones((), dtype=torch.float32, device=like.device)


def write_cache(
    function: Callable[..., Any],
    tokens: tuple[Tensor, Tensor],
    caches: tuple[Tensor, Tensor],
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> None:
    """With scales, the caches hold float8 codes, which vLLM keeps as bytes."""
    rows = map(dense_rows, tokens)
    if k_scale is None:
        one = unit_scale(function, slots)
        function(*rows, *caches, slots.contiguous(), "auto", one, one)
    else:
        require_recent()
        codes = (cache.view(torch.uint8) for cache in caches)
        function(*rows, *codes, slots.contiguous(), "fp8", k_scale, v_scale)
