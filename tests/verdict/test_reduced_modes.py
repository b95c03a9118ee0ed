"""A kernel that declares a reduced mode gets limits for just that, and its results say so."""

import pytest
import torch

from kconform import Backend
from kconform.verdict.cache import ReferenceCache

from .one_case import SUITES, check, make_case

LINEAR = {"batch": 2, "seq": 9, "in_features": 96, "out_features": 40}
BACKEND = """
import torch
from kconform import Backend

backend = Backend("mine")

@backend.kernel("linear", dtypes=["float32"], backward=False, reduced={reduced})
def linear(x, weight):
    x, weight = ((each.view(torch.int32) & -(1 << {bits})).view(torch.float32) for each in (x, weight))
    return x @ weight.T
"""
MINE = ("--suite", "suite", "--backend", "mine")
CASES = f"op: linear\ncases: [{{name: small, shapes: {LINEAR}, dtypes: float32, backward: false}}]"


def without_bits(bits):
    def linear(x, weight):
        x, weight = ((each.view(torch.int32) & -(1 << bits)).view(torch.float32) for each in (x, weight))
        return x @ weight.T

    return linear


@pytest.mark.parametrize(
    ("bits", "reduced", "status"),
    [(13, ["tf32"], "passed"), (13, [], "failed"), (13, ["fp8_sums"], "failed"), (16, ["tf32"], "failed")],
)
def test_the_limits_allow_the_declared_mode_and_no_more(bits, reduced, status):
    result = check(without_bits(bits), make_case("linear", shapes=LINEAR, backward=False), reduced=reduced)
    assert result["status"] == status and result.get("reduced", []) == reduced


def test_wider_limits_do_not_reach_another_kernel_through_the_cache(tmp_path):
    case, cache = make_case("linear", shapes=LINEAR, backward=False), ReferenceCache(SUITES, tmp_path)
    statuses = [check(without_bits(13), case, cache, reduced=each)["status"] for each in ("tf32", (), "tf32")]
    assert statuses == ["passed", "failed", "passed"]


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match=r"unknown reduced mode 'fp16' \(valid: tf32, fp8_sums\)"):
        Backend("mine").kernel("linear", reduced=["fp16"])


def test_the_run_its_report_and_a_diff_say_so(workspace):
    workspace.write("linear.yaml", CASES)
    said = "The limits allow for the reduced mode tf32 in 1 case."
    for out, bits, reduced in (("before", 0, []), ("after", 13, ["tf32"])):
        workspace.write("suite/backends/mine.py", BACKEND.format(bits=bits, reduced=reduced))
        run = workspace.kconform("run", "linear.yaml", *MINE, "--out", out)
        run.expect(0, *[said] * len(reduced))
    assert said in (workspace.root / "after" / "index.html").read_text()
    assert said not in (workspace.root / "before" / "index.html").read_text()
    workspace.kconform("diff", "before", "after").expect(1, "with limits that allow for tf32")


def test_a_reproducer_keeps_the_declared_limits(workspace):
    workspace.write("linear.yaml", CASES)
    workspace.write("suite/backends/mine.py", BACKEND.format(bits=13, reduced=["tf32"]))
    workspace.kconform("run", "linear.yaml", *MINE, "--out", "out").expect(0)
    (case,) = workspace.results("out/mine.jsonl")
    rerun = workspace.kconform("repro", case, "linear.yaml", *MINE, "--script", "repro.py")
    rerun.expect(0, "The limits allow for tf32", "Run here, it exits 0")
