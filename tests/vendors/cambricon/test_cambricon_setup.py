"""Starting the MLU backend: what is pinned, which library is used, and what is said when none can be."""

import os
import sys
from functools import partial

import pytest
import torch

from kconform.suite.discovery import Suites

from ..harness import Started, isolated, run_contract, session_of
from ..modules import add_module
from . import tmo, torch_mlu_standin
from .machines import install


def start(old):
    os.environ.update(ENABLE_FALLBACK_TO_CPU="1", ENABLE_MLU_FAIL_FALLBACK="1")
    torch.set_float32_matmul_precision("high")
    torch_mlu_standin.install(old=old)
    tmo.install("tmo-1.12")
    session = Started(Suites(), "mlu").session
    switches = [
        vars(each) for each in (torch.backends.mlu.matmul, torch.backends.mlu.custom, torch.backends.cnnl)
    ]
    return session, switches, sys.modules["torch_mlu"].falls_back_to_cpu


@pytest.mark.parametrize("old", [False, True])
def test_tf32_and_the_cpu_fallback_are_turned_off_and_recorded(old):
    session, switches, falls_back = isolated(start, old)
    strict = {"allow_tf32": False}
    assert switches == [strict | ({} if old else {"fp32_precision": "ieee"}), strict, strict]
    assert not falls_back
    expected = {f"torch.backends.{name}.allow_tf32": False for name in ("mlu.matmul", "mlu.custom", "cnnl")}
    expected |= {"ENABLE_FALLBACK_TO_CPU": "0", "ENABLE_MLU_FAIL_FALLBACK": "0"}
    assert (
        expected | {"torch.get_float32_matmul_precision()": "highest"}
    ).items() <= session.precision.items()
    assert ("torch.backends.mlu.matmul.fp32_precision" in session.precision) != old
    assert ("float8_e4m3fn" in session.refused_dtypes) == old
    assert (session.device_name, session.collectives) == ("MLU690", "cncl")
    assert {
        "torch_mlu": "1.0+standin",
        "torch_mlu_ops": "1.12.1+torch2.11.0",
    }.items() <= session.versions.items()


def install_every_library():
    for generation in ("plugin", "fork"):
        tmo.install(generation)
    install("tmo-1.3")


def test_ffn_goes_through_vllm_and_the_rest_to_the_library_itself():
    report = run_contract(install_every_library, ["mlu"], ops=["ffn", "rms_norm", "quantize"])
    assert {each["function"] for each in report.select(status="passed")} == {
        "vllm._mlu_ops.ffn",
        "torch_mlu_ops.fused_rms_norm",
        "torch_mlu_ops.per_token_smooth_quantize",
    }


def install_beside(folder):
    sys.path.insert(0, str(folder))
    install()


@pytest.mark.parametrize("has_fork", [False, True])
def test_vllm_is_imported_only_if_it_has_the_wrappers(tmp_path, has_fork):
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm/__init__.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    if has_fork:
        (tmp_path / "vllm/_mlu_ops.py").touch()
    session = session_of(partial(install_beside, tmp_path), "mlu")
    assert (tmp_path / "imported").exists() == ("vllm" in session.versions) == has_fork


def install_no_op_library():
    torch_mlu_standin.install()
    sys.modules.update(torch_mlu_ops=None, vllm_mlu=None, vllm=None)


def hollow_ffn(*arguments):
    return tmo.ffn(*arguments)  # as in a wrapper whose import of the library failed


def install_a_hollow_wrapper():
    install_no_op_library()
    del sys.modules["vllm"]
    add_module("vllm._mlu_ops", ffn=hollow_ffn)


@pytest.mark.parametrize(
    ("machine", "device", "reason"),
    [
        (partial(torch_mlu_standin.install, count=0), None, "torch_mlu sees no MLU"),
        (install, "mlu:1", "There is no mlu:1"),
        (install_no_op_library, None, "loads: torch_mlu_ops is not installed;"),
        (install_a_hollow_wrapper, None, "vllm._mlu_ops only wraps torch_mlu_ops."),
    ],
)
def test_what_is_missing_is_named_in_one_line(machine, device, reason):
    said = session_of(machine, "mlu", device)
    assert reason in said
    assert "\n" not in said


def test_without_torch_mlu_a_run_says_so_and_exits_3(workspace):
    workspace.write(
        "hidden/torch_mlu.py", "raise ModuleNotFoundError(name='torch_mlu')"
    )  # on an MLU host too
    workspace.env["PYTHONPATH"] = str(workspace.root / "hidden")
    run = workspace.kconform("run", "--backend=mlu", "--op=ffn", "--level=smoke", "--out=out")
    run.expect(3, "torch_mlu is not installed.")
