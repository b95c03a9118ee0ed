"""Runs the scripts of the sign-off pipelines as their systems would."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from signoff.packages import install
from workspace import CHECKOUT

pytestmark = pytest.mark.slow


def test_shards_of_either_system_end_in_verify(workspace):
    github, gitlab = (
        yaml.safe_load((CHECKOUT / f"examples/ci/{system}-signoff.yml").read_text())
        for system in ("github", "gitlab")
    )
    steps = {
        step["id"]: step["run"] for job in github["jobs"].values() for step in job["steps"] if "id" in step
    }
    variables = {
        "CLAIM": shlex.join(install(workspace)),
        "SEED": "5",
        "BACKEND": "acme",
        "LABEL": "a1",
        "SHARDS": "2",
    }
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def bash(script, **more):
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=workspace.root, env=os.environ | variables | more).returncode

    assert bash(steps["shard"], SHARD="1") == bash(*gitlab["run"]["script"], SHARD="2") == 0
    assert bash(steps["verify"]) == 0
    assert "a1 conforms to tiny-1" in (workspace.root / "package/certificate.html").read_text()
    shutil.rmtree(workspace.root / "package/a1-2/outputs")
    assert bash(*gitlab["verify"]["script"]) == 1
