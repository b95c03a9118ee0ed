"""Starting the CUDA backends: what is pinned and recorded, and what is said when they cannot start."""

import os
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from kconform.suite.discovery import Suites

from ..harness import Started, isolated, session_of
from ..modules import add_module
from .gpu_standin import install_runtime
from .machines import install

SUMS = ["allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction"]


def loosen_the_older_switches():
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True


def loosen_the_newer_switches():
    """After this, reading an older switch raises. A torch without these keeps its loose defaults."""
    if hasattr(torch.backends, "fp32_precision"):
        torch.backends.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "tf32"


def have_only_the_switches_of_torch_2_4():
    if hasattr(torch.backends, "fp32_precision"):
        del type(torch.backends).fp32_precision
    torch.backends.cuda.matmul = SimpleNamespace(allow_tf32=True, **dict.fromkeys(SUMS, True))
    torch.backends.cudnn = SimpleNamespace(allow_tf32=True, benchmark=True, version=lambda: 90100)


def start_after(prepare):
    install_runtime()
    os.environ["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"] = "1"
    torch.backends.cudnn.benchmark = True
    prepare()
    session = Started(Suites(), "cuda").session
    matmul = torch.backends.cuda.matmul
    loose = [getattr(matmul, name) for name in ("allow_tf32", *SUMS)] + [torch.backends.cudnn.allow_tf32]
    newer = getattr(matmul, "fp32_precision", None)
    return session.precision, loose, newer, os.environ["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"]


@pytest.mark.parametrize(
    "prepare", [loosen_the_older_switches, loosen_the_newer_switches, have_only_the_switches_of_torch_2_4]
)
def test_the_precision_switches_are_pinned_and_recorded(prepare):
    recorded, loose, newer, override = isolated(start_after, prepare)
    assert not any(loose)
    assert override == recorded["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"] == "0"
    assert set(recorded.values()) <= {False, "ieee", "highest", "0"}
    for name in (
        "cudnn.allow_tf32",
        "cudnn.benchmark",
        "cuda.matmul.allow_tf32",
        *(f"cuda.matmul.{each}" for each in SUMS),
    ):
        assert recorded[f"torch.backends.{name}"] is False
    has_newer = (
        hasattr(torch.backends, "fp32_precision") and prepare is not have_only_the_switches_of_torch_2_4
    )
    for name in ("fp32_precision", "cuda.matmul.fp32_precision", "cudnn.conv.fp32_precision"):
        assert recorded.get(f"torch.backends.{name}") == newer == ("ieee" if has_newer else None)


def test_the_device_is_recorded_for_any_backend_on_it():
    session = session_of(install, "cpu", "cuda:0")
    assert (session.device_name, session.collectives) == ("Stand-in GPU", "nccl")
    assert session.versions["compute capability"] == "9.0"
    assert not session.refused_dtypes


def install_without(name):
    install_runtime()
    sys.modules[name] = None


def install_hollow(name):
    install_runtime()
    add_module(name)


def install_early_cute():
    install_runtime()
    add_module("flash_attn.cute.interface", flash_attn_varlen_func=lambda q, k, v: None)


def install_mismatched(folder):
    install_runtime()
    (folder / "flash_attn.py").write_text("raise OSError('undefined symbol: _ZN3c10\\nand more')")
    sys.path.insert(0, str(folder))


@pytest.mark.parametrize(
    ("machine", "backend", "device", "reason"),
    [
        (install_runtime, "cuda_flash", "cuda:1", "There is no cuda:1: torch sees 1 such device(s)."),
        (partial(install_without, "flash_attn"), "flash_attn", None, "flash_attn is not installed."),
        (partial(install_hollow, "flash_attn"), "flash_attn", None, "2.6 or a later 2.x release."),
        (partial(install, (10, 0)), "flash_attn_3", None, "compute capability 8.0 to 9.0."),
        (install_early_cute, "flash_attn_4", None, "install flash-attn-4."),
        (partial(install_hollow, "flashinfer"), "flashinfer", None, "older than 0.6."),
    ],
)
def test_what_is_missing_is_named(machine, backend, device, reason):
    assert session_of(machine, backend, device).endswith(reason)


def test_a_library_built_for_another_torch_is_named_in_one_line(tmp_path):
    said = session_of(partial(install_mismatched, tmp_path), "flash_attn")
    assert said == "flash_attn is installed but does not import (OSError: undefined symbol: _ZN3c10)."


def test_without_a_gpu_a_run_says_so_and_exits_3(workspace):
    workspace.env["CUDA_VISIBLE_DEVICES"] = ""  # on a GPU host too
    reason = "sees no CUDA device" if torch.backends.cuda.is_built() else "was built without CUDA."
    workspace.kconform("run", "--backend=cuda", "--op=rms_norm", "--level=smoke", "--out=out").expect(
        3, reason
    )
