"""What is said when the vLLM backends cannot start."""

import sys
from types import SimpleNamespace

import torch

from ..cuda.gpu_standin import install_runtime
from ..harness import session_of
from ..modules import add_module


def install_without_vllm():
    install_runtime()
    sys.modules["vllm"] = None


def install_without_kernels():
    install_runtime()
    add_module("vllm._custom_ops")
    torch.ops._C = SimpleNamespace()


def test_a_missing_library_is_named():
    assert session_of(install_without_vllm, "vllm_paged").endswith("is not installed.")


def test_kernels_that_did_not_load_are_named():
    assert session_of(install_without_kernels, "vllm").endswith("ops did not load.")
