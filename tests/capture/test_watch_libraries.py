"""Watching real libraries, stand-ins for vendors' ones, ranks and a device."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from workspace import CHECKOUT

pytestmark = pytest.mark.libraries


@pytest.fixture
def watch(workspace, scripts):
    def run(script, *options, paths=()):
        workspace.env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        return workspace.kconform("watch", "--out", "out", *options, scripts / script)

    return run


def test_ligers_functions_are_judged_forward_and_backward(watch, workspace, lines):
    watch("liger_layers.py", "--backend", "liger").expect(
        1, "__main__.unbound_kernel (1): it is a Triton kernel"
    )
    results = [each for each in lines(workspace.root / "out") if not each["function"].startswith("aten::")]
    passed = {(each["function"], each["direction"]) for each in results if each["status"] == "passed"}
    assert Counter(direction for _, direction in passed) == {"forward": 11, "backward": 10}
    (wrong,) = lines(workspace.root / "out", status="failed")
    assert (wrong["op"], wrong["check"], wrong["module"]) == ("rms_norm", "gradients", "0")
    assert len(lines(workspace.root / "out", status="unsupported", op="__main__.unbound_kernel")) == 1
    workspace.kconform("replay", "out", "--tag", "failed", "--out", "again").expect(0, "Judged 1 saved call")


def test_the_vendors_bindings_pass_their_stand_ins_and_fail_faulty_ones(workspace, scripts, lines):
    workspace.env["PYTHONPATH"] = os.pathsep.join(map(str, [CHECKOUT / "tests", scripts]))
    workspace.finish(workspace.start("vendor_calls", "out")).expect(0)
    results = [each for each in lines(workspace.root / "out") if not each["function"].startswith("aten::")]
    statuses = [(each["function"], each["status"]) for each in results]
    right, faulty = statuses[:21], statuses[21:]
    assert {status for _, status in right} == {"passed"}, [each["message"] for each in results]
    assert {name for name, status in faulty if status == "failed"} == {name for name, _ in right}
    assert len({name for name, _ in right}) == 18


def test_each_rank_of_torchrun_has_a_file_and_compiled_code_is_named(workspace, scripts, lines):
    workspace.env["GLOO_SOCKET_IFNAME"] = "lo"
    launch = ("-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")
    ranks = ("--local-addr=127.0.0.1", "--nproc-per-node=2", scripts / "ranks.py")
    finished = workspace.kconform("watch", "--out", "out", *launch, *ranks)
    finished.expect(1, "rank 1", "compiled (ranks.py:", "by torch.compile", "c10d::allreduce_")
    assert "The script" not in finished.text
    assert sorted(each.stem for each in workspace.root.glob("out/*.jsonl")) == ["watch-rank0", "watch-rank1"]
    (wrong,) = lines(workspace.root / "out", status="failed")
    assert (wrong["function"], wrong["module"]) == ("aten::silu", "module.1") and "rank1" in wrong["case"]


def test_a_device_is_read_through_copies_and_its_graphs_are_left_alone(watch, workspace, lines):
    finished = watch("on_device.py", "--device", "emu", paths=[CHECKOUT / "tests" / "device"])
    finished.expect(
        1, "aten::tanh (1): it was captured into a graph", "an infinity from finite inputs: aten::exp"
    )
    assert "The script" not in finished.text
    (wrong,) = lines(workspace.root / "out", status="failed")
    assert (wrong["function"], wrong["device"], wrong["sampled"]) == ("aten::silu", "emu:0", True)
    assert lines(workspace.root / "out", op="aten::mm", status="passed", module="0", direction="backward")


def test_models_of_transformers_raise_no_alarm(workspace, lines):
    (release,) = Path(sys.prefix, "releases").glob("transformers-*[0-9]")
    workspace.env["PYTHONPATH"] = os.pathsep.join(map(str, [release, CHECKOUT / "benchmarks" / "watch"]))
    script = "import torch, workloads as w\nw.experts(torch.bfloat16)(), w.hybrid(torch.float32)()"
    workspace.kconform("watch", "--out", "out", workspace.write("models.py", script)).expect(
        0, "No wrong call"
    )
    assert lines(
        workspace.root / "out",
        op="aten::silu_backward",
        status="passed",
        module="model.layers.0.feed_forward.act_fn",
    )
