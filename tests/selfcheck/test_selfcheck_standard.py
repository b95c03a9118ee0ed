"""The standard suite's own score."""

import json
import subprocess
import sys

import pytest


def totals_of(tmp_path, *arguments):
    file = tmp_path / "scores.json"
    command = [sys.executable, "-m", "kconform", "selfcheck", "--json", file, *arguments]
    finished = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    written = json.loads(file.read_text())
    for score in written["scores"]:
        assert len(score["correct_kernels"]) >= 3 and score["faults"], score["op"]
    totals = written["totals"]
    assert totals["caught"]["kconform"] == totals["faults"]
    assert totals["false_alarms"]["kconform"] == 0
    return totals


def test_one_op_catches_every_fault_with_no_false_alarm(tmp_path):
    assert totals_of(tmp_path, "--op", "rope_table", "--jobs", "1")["faults"] >= 10


@pytest.mark.slow
def test_the_standard_level_catches_every_fault_with_no_false_alarm(tmp_path):
    assert totals_of(tmp_path)["faults"] >= 120
