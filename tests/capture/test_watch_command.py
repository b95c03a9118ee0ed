"""One watch of a script on faulty kernels, and what can be done with its results."""

import subprocess
import sys

import pytest
import safetensors
import yaml

from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

PLANTED = {"silu", "bmm", "erf", "tanh_backward", "addcdiv_", "cos", "sinh", "atan", "asin", "argmax"}


def test_a_watch_blames_the_planted_ops_and_its_calls_can_be_replayed(folder, lines):
    """One test, since the watch takes seconds and each process of pytest-xdist would repeat a fixture."""
    out = folder.root / "out"
    options = ("--out", "out", "--backend", "faulty.py", "--cases", "seen.yaml")
    text = folder.kconform("watch", *options, "training.py", "5").expect(1, "real weights and prompts").text
    wrong = {each["op"].removeprefix("aten::"): each for each in reversed(lines(out, status="failed"))}
    assert wrong.keys() == PLANTED

    check_the_lines(wrong, lines(out), folder)
    check_the_order(text)
    check_the_order((out / "index.html").read_text())
    assert "The script exited with code 5" in text
    check_the_cases(folder.root / "seen.yaml")
    with safetensors.safe_open(out / wrong["silu"]["saved"], "pt") as file:
        assert file.get_tensor("self").shape == (2, 6, 40)

    folder.kconform("watch", "--out", "out", "training.py").expect(2, "holds an earlier run")
    (folder.root / "training.py").unlink()
    folder.kconform("replay", "out", "--backend", "cpu,faulty.py", "--out", "again").expect(
        1, "No wrong call"
    )
    assert {each["status"] for each in lines(folder.root / "again", backend="cpu")} == {"passed"}
    again = {each["op"].removeprefix("aten::") for each in lines(folder.root / "again", status="failed")}
    assert again == PLANTED - {"cos"}
    check_the_reproducer(folder, wrong["silu"]["case"])


def check_the_lines(wrong, results, folder):
    first = next(at for at, line in enumerate((folder.root / "training.py").open(), 1) if "# first" in line)
    assert (wrong["silu"]["function"], wrong["silu"]["module"]) == ("aten::silu", "blocks.1.act")
    assert f"training.py:{first} in forward" in wrong["silu"]["line"]
    backward = wrong["tanh_backward"]
    assert (backward["module"], backward["direction"]) == ("blocks.1.squash", "backward")
    assert f"training.py:{first + 1} " in backward["line"]
    assert wrong["bmm"]["sampled"] and "at [0, 69999, " in wrong["bmm"]["message"]
    assert (wrong["erf"]["check"], wrong["sinh"]["check"]) == ("intact", "signature")
    assert "-pid" in wrong["asin"]["case"]
    reasons = {each["function"]: each["message"] for each in results if each["status"] == "unsupported"}
    assert "random" in reasons["aten::randn"] and "uninitialised" in reasons["aten::empty.memory_format"]
    assert reasons["aten::_foreach_addcdiv_.Scalar"] == "it calls aten::addcdiv_, which is wrong"
    origins = {each["function"]: each["nonfinite"] for each in results if "nonfinite" in each}
    assert origins == {
        "aten::exp": {"made": "infinity", "from_finite": True},
        "aten::_softmax": {"made": "NaN", "from_finite": False},
    }


def check_the_order(text):
    phrases = [
        "The first wrong call",
        "aten::silu",
        "blocks.1.act",
        "training.py:",
        "beyond the limit",
        "made an infinity from finite inputs",
        "aten::exp",
        "Other wrong ops",
        "aten::tanh_backward",
        "Calls that nothing could judge",
        "aten::randn",
    ]
    for phrase in phrases:
        assert phrase in text, phrase
        text = text[text.index(phrase) :]


def check_the_cases(file):
    cases = load_cases(Suites(), Selection([file], "full"))
    linear = {
        (each.shapes["in_features"], each.shapes["out_features"]) for each in cases if each.op == "linear"
    }
    assert linear == {(16, 32), (32, 16), (16, 40), (40, 16)}
    assert {"activation", "unary", "batched_matmul", "softmax"} <= {
        each["op"] for each in yaml.safe_load_all(file.read_text())
    }


def check_the_reproducer(folder, case):
    rerun = folder.header("out/watch.jsonl")["rerun"][1:]
    folder.kconform(*rerun, case, "--shrink", "--script", "bug.py").expect(
        1, "float32[1, 1, 33]", "as it should"
    )
    folder.kconform("repro", "--cases", "elsewhere", case).expect(2, "--cases elsewhere is not here")
    script = folder.root / "bug.py"
    script.write_text(script.read_text().replace("*= 1.01", "*= 1"))
    mended = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert mended.returncode == 0 and "PASSES" in mended.stdout, mended


def test_a_script_that_computes_nothing_is_not_verified(workspace):
    workspace.write(
        "idle.py", "import os, sys; print(sys.argv[1:], os.environ.get('TORCH_DEVICE_BACKEND_AUTOLOAD'))"
    )
    workspace.env["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "1"
    workspace.kconform("watch", "--out", "out", "-m", "idle", "--out", "-x").expect(
        3, "['--out', '-x'] 1", "Nothing was judged"
    )
    assert not workspace.processes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["watch", "--out", "out", "absent.py"], "absent.py: no such script"),
        (["watch", "--out", "out", "--cases", "mine.py", "mine.py"], "exists already"),
        (["watch", "--out", "mine.py", "mine.py"], "cannot make this folder"),
        (["replay", "absent"], "absent: no such file or folder"),
    ],
)
def test_bad_input_is_refused_before_the_script_runs(workspace, arguments, message):
    workspace.write("mine.py", "open('ran', 'w')")
    workspace.kconform(*arguments).expect(2, message)
    assert not (workspace.root / "ran").exists()
