"""Runs the scripts of the CI examples as their systems would, on the backends that need no accelerator."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

EXAMPLES = Path(__file__).parents[2] / "examples/ci"

pytestmark = [pytest.mark.libraries, pytest.mark.slow]


def github_scripts():
    jobs = yaml.safe_load((EXAMPLES / "github.yml").read_text())["jobs"]
    steps = {step["id"]: step["run"] for job in jobs.values() for step in job["steps"] if "id" in step}
    return steps["shard"], [steps["merge"], steps["diff"]]


def gitlab_scripts():
    jobs = yaml.safe_load((EXAMPLES / "gitlab.yml").read_text())
    return "\n".join(jobs["run"]["script"]), ["\n".join(jobs["report"]["script"])]


def test_actionlint_accepts_the_github_workflow():
    labels = "self-hosted-runner: {labels: ['*']}"
    command = ["actionlint", "-config-file", "/dev/stdin", *EXAMPLES.glob("github*.yml")]
    done = subprocess.run(command, input=labels, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("scripts", [github_scripts, gitlab_scripts])
def test_shards_are_run_merged_and_compared(tmp_path, scripts):
    shard_script, report_scripts = scripts()

    def bash(script, **variables):
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables["GITHUB_STEP_SUMMARY"] = str(tmp_path / "job-page.md")
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables).returncode

    def report_job():
        return [bash(script) for script in report_scripts]

    for backend in ("cpu", "onnxruntime"):
        for shard in "12":
            matrix = {"BACKEND": backend, "LABEL": f"my-{backend}", "SHARD": shard, "SHARDS": "2"}
            assert bash(shard_script, RUN_OPTIONS="--level smoke --op rms_norm", **matrix) == 0

    assert set(report_job()) == {0}
    with (tmp_path / "report/results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    cases = [{row["case"] for row in rows if row["label"] == label} for label in ("my-cpu", "my-onnxruntime")]
    assert cases[0] == cases[1]
    assert len(rows) == 2 * len(cases[0]) > 0

    shutil.copytree(tmp_path / "results", tmp_path / "baseline")
    assert set(report_job()) == {0}
    assert "No regression" in (tmp_path / "report/diff.html").read_text(encoding="utf-8")

    shutil.rmtree(tmp_path / "results/my-cpu-2")
    assert set(report_job()) == {1}
    assert "shard 2/2 is missing" in (tmp_path / "report/summary.md").read_text(encoding="utf-8")
    assert "coverage lost" in (tmp_path / "report/diff.html").read_text(encoding="utf-8")
