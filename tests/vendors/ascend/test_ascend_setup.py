"""Starting the Ascend backends: what is pinned and recorded, and what is said when they cannot start."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from kconform.suite.discovery import Suites, standard_root

from ..harness import Started, isolated, session_of
from . import mindspeed_library
from .torch_npu_library import install_runtime

NPU, HOST = 1, 2
FAMILIES = {
    "FIRST": ["Ascend910A", "Ascend910B", "Ascend910ProA", "Ascend910ProB", "Ascend910PremiumA"],
    "P310": ["Ascend310P1", "Ascend310P3", "Ascend310P7"],
    "B310": ["Ascend310B1", "Ascend310B4"],
    "A2": ["Ascend910B1", "Ascend910B2C", "Ascend910B3", "Ascend910B4-1"],
    "A3": ["Ascend910_9391", "Ascend910_9382", "Ascend910_9362"],
    "A950": ["Ascend950", "Ascend950PR_9599"],
    "UNKNOWN": ["Ascend960", "Ascend910", ""],
}


def sort_chips(names):
    chips = Suites().import_module(standard_root() / "backends/_shared/ascend/chips.py")
    return {name: chips.family_of(name).name for name in names}


def test_chips_are_told_apart():
    expected = {name: family for family, names in FAMILIES.items() for name in names}
    assert isolated(sort_chips, list(expected)) == expected


@pytest.mark.parametrize("backend", ["npu", "npu_infer", "mindspeed"])
def test_the_precision_switches_are_pinned_and_recorded(backend):
    session = session_of(mindspeed_library.install, backend, "npu:1")
    pinned = {"matmul.allow_hf32": False, "conv.allow_hf32": False, "jit_compile": False, "inf_nan": True}
    assert (pinned | {"allow_internal_format": backend == "npu_infer"}).items() <= session.precision.items()
    assert {"torch_npu": "2.13.0", "CANN": "9.0.0"}.items() <= session.versions.items()
    assert (session.device_name, session.collectives) == ("Ascend910B3", "hccl")
    assert set(session.refused_dtypes) == {"float64"}
    assert len(session.patches) == 1 + (backend == "mindspeed")


def test_an_older_chip_keeps_its_compiler_and_is_recorded_as_saturating():
    session = session_of(partial(install_runtime, "Ascend310P3"), "npu")
    assert {
        "jit_compile": True,
        "inf_nan": False,
        "allow_internal_format": True,
    }.items() <= session.precision.items()
    assert "bfloat16" in session.refused_dtypes


def start_under_a_users_environment():
    os.environ.update(TASK_QUEUE_ENABLE="2", HCCL_DETERMINISTIC="true", TORCH_NPU_WARNING_DISABLE="1")
    install_runtime()
    return Started(Suites(), "npu").session.precision, "TORCH_NPU_WARNING_DISABLE" in os.environ


def test_a_users_variables_are_recorded_but_cannot_silence_a_fallback():
    precision, is_silenced = isolated(start_under_a_users_environment)
    assert {"TASK_QUEUE_ENABLE": "2", "HCCL_DETERMINISTIC": "true"}.items() <= precision.items()
    assert "TORCH_NPU_FALLBACK_CPU_DISABLE" not in precision
    assert not is_silenced


def dispatch_before_and_after_the_start():
    """torch_npu as released: some kernels, and a fallback to the CPU that ignores every variable."""
    install_runtime()
    kernels, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    kernels.impl("relu", lambda x: x.new_full((), NPU), "PrivateUse1")
    others.fallback(lambda op, x: x.new_full((), HOST), "PrivateUse1")

    def where(op):
        try:
            return int(
                op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1), torch.ones(2))
            )
        except RuntimeError as error:
            return str(error)

    ops = torch.ops.aten.relu.default, torch.ops.aten.nonzero.default
    before = list(map(where, ops))
    Started(Suites(), "cpu", "npu:0")
    return before, list(map(where, ops)), torch.ones(2).nonzero().tolist()


def test_an_op_without_an_npu_kernel_raises_and_never_runs_on_the_cpu():
    before, (with_kernel, without), on_the_host = isolated(dispatch_before_and_after_the_start)
    assert before == [NPU, HOST]
    assert with_kernel == NPU
    assert without.startswith("aten::nonzero has no NPU kernel")
    assert on_the_host == [[0], [1]]


def install_without_cann(folder):
    error = "libhccl.so: cannot open shared object file: No such file or directory"
    (folder / "torch_npu.py").write_text(f"raise ImportError({error!r})")
    sys.path.insert(0, str(folder))


def test_a_wheel_without_cann_says_what_to_source(tmp_path):
    reason = session_of(partial(install_without_cann, tmp_path), "npu")
    assert "libhccl.so" in reason
    assert reason.endswith("source CANN's set_env.sh first.")


@pytest.mark.parametrize(
    ("install", "backend", "device", "reason"),
    [
        (partial(install_runtime, devices=0), "npu", None, "finds no NPU"),
        (install_runtime, "npu", "npu:2", "no npu:2"),
        (install_runtime, "mindspeed", None, "mindspeed is not installed."),
    ],
)
def test_what_is_missing_is_named_in_one_line(install, backend, device, reason):
    said = session_of(install, backend, device)
    assert reason in said
    assert "\n" not in said


def test_without_torch_npu_a_run_says_so_and_exits_3(tmp_path):
    (tmp_path / "torch_npu.py").write_text(
        "raise ModuleNotFoundError(name='torch_npu')"
    )  # on an NPU host too
    command = [sys.executable, "-m", "kconform", "run", "--backend=npu", "--op=rms_norm", "--level=smoke"]
    run = subprocess.run(
        [*command, f"--out={tmp_path / 'out'}"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 3
    assert "torch_npu is not installed." in run.stdout + run.stderr
    assert "Traceback" not in run.stdout + run.stderr
