"""The standard suite's own score."""

import json
import subprocess
import sys

import pytest

from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection


def totals_of(tmp_path, *arguments):
    file = tmp_path / "scores.json"
    command = [sys.executable, "-m", "kconform", "selfcheck", "--json", file, *arguments]
    finished = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    written = json.loads(file.read_text())
    for score in written["scores"]:
        # Integers and float64 leave few ways to round.
        least = 3 if score["dtype"] in ("float32", "float16", "bfloat16") else 2
        assert len(score["correct_kernels"]) >= least and score["faults"], score["op"]
    totals = written["totals"]
    assert totals["caught"]["kconform"] == totals["faults"]
    assert totals["false_alarms"]["kconform"] == 0
    return totals


def test_a_sample_spares_correct_kernels_some_cases_and_faults_none(tmp_path):
    all_but_spread = (f"--case=rope_table-{start}*-float32-*" for start in ("[!s]", "s[!p]"))
    small = ("--op", "rope_table", *all_but_spread, "--jobs", "1", "--seeds", "1")
    whole, sample = (totals_of(tmp_path, *small, *more) for more in (["--only-kconform"], ["--sample", "4"]))
    assert sample["faults"] == whole["faults"] >= 10
    assert whole["correct_runs"] / 8 < sample["correct_runs"] < whole["correct_runs"] / 2
    assert list(sample["caught"]) == list(whole["false_alarms"]) == ["kconform"]


@pytest.mark.slow
def test_the_standard_level_catches_every_fault_with_no_false_alarm(tmp_path):
    """Each op in one dtype, by turns. `make selfcheck` takes them all."""
    met = {(case.op, case.dtype) for case in load_cases(Suites(), Selection(level="smoke"))}
    globs = []
    for turn, op in enumerate(Suites().op_names()):
        dtypes = [each for each in ("bfloat16", "float16", "float32") if (op, each) in met]
        globs.append(f"--case={op}-*-{dtypes[turn % len(dtypes)]}-*")
    assert totals_of(tmp_path, "--sample", "10", *globs)["faults"] >= 2500
