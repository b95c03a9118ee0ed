"""Whole pretend machines with vLLM, for the harness to install."""

import inspect
import sys
from types import SimpleNamespace

import torch

from ..cuda.gpu_standin import install_runtime
from ..device import device_function
from ..modules import add_module
from . import (  # noqa: F401 (they register their functions)
    attention_kernels,
    cpu_kernels,
    expert_kernels,
    layer_kernels,
    paged_kernels,
    quantized_kernels,
    recurrent_kernels,
    sampling_kernels,
)
from .library import COMPILED, FUNCTIONS, NEW, OLD, installed


def install(release=NEW, capability=(9, 0), build="cuda"):
    install_runtime(capability)
    installed.release, installed.build = release, build
    torch.ops._C = SimpleNamespace()
    add_module("vllm", __version__=release)
    add_module("vllm.v1.attention.backends.utils")
    add_module("vllm.platforms", current_platform=SimpleNamespace(is_unspecified=lambda: False))
    add_module("vllm.triton_utils", tl=torch)  # for the names of dtypes
    for module, name, value, releases, builds in FUNCTIONS:
        if release in releases and build in builds:
            if "k_scale" in getattr(value, "__annotations__", ()):
                value.__annotations__["k_scale"] = float if release == OLD else torch.Tensor
            owner = torch.ops._C if module == COMPILED else add_module(module)
            is_plain = inspect.isfunction(value) and not hasattr(value, "__wrapped__")
            setattr(owner, name, device_function(value) if is_plain else value)
    if "triton" not in sys.modules:
        add_module("triton", __version__="3.5.0")
