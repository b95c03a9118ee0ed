"""What differs between vLLM's releases."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .layouts import dense_rows
from .vendor_library import release

FLOATS = ("float16", "bfloat16", "float32")
OPS = "vllm._custom_ops"


def ops() -> Any:
    return importlib.import_module(OPS)


def reads_strides() -> bool:
    """Whether the norm and rotary kernels take strided inputs. Earlier ones assume dense memory."""
    # A build from a checkout without tags calls itself 0.1, or nothing.
    return not (0, 2) <= release(importlib.import_module("vllm")) < (0, 11)


def unit_scale(function: Callable[..., Any], like: Tensor) -> Tensor | float:
    """The `k_scale` and `v_scale` of an unquantised cache: once a float, now a tensor."""
    if inspect.signature(function).parameters["k_scale"].annotation in (float, "float"):
        return 1.0
    return torch.ones((), dtype=torch.float32, device=like.device)


def write_cache(
    function: Callable[..., Any], k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> None:
    one = unit_scale(function, k)
    function(dense_rows(k), dense_rows(v), k_cache, v_cache, slots.contiguous(), "auto", one, one)
