"""Times kconform, cold and with a warm cache, beside a plain pytest file on the same cases and kernels."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kconform.contract import Operand, Weight
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

HERE = Path(__file__).parent.resolve()


def describe_for_plain(tags):
    suites = Suites([HERE])
    described = []
    for case in load_cases(suites, Selection([HERE / "cases"], tags=tags)):
        op = suites.op(case.op)
        arguments = op.describe(case.settings())
        tensors = {
            name: [each.shape, each.shape[-1] ** -0.5 if isinstance(each, Weight) else 1]
            for name, each in arguments.items()
            if isinstance(each, Operand)
        }
        options = {name: arguments[name] for name in ("scale", "causal", "eps") if name in arguments}
        described.append(
            {
                "id": case.id,
                "op": case.op,
                "dtype": case.dtype,
                "tensors": tensors,
                "options": options,
                "differentiable": [name for name in op.differentiable if name in tensors],
            }
        )
    return described


def timed(arguments, folder):
    environment = {
        **os.environ,
        "KCONFORM_CACHE": str(folder / "cache"),
        "PLAIN_CASES": str(folder / "cases.json"),
    }
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["small", "medium", "model"], help="one size of case")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    tags = [options.only] if options.only else []
    cases = describe_for_plain(tags)

    plain = ["pytest", "-q", "-c", os.devnull, "--noconftest", "--rootdir=.", HERE / "plain.py"]
    plain += ["--html=plain.html", "--self-contained-html"]
    ours = [
        "kconform",
        "run",
        HERE / "cases",
        "--suite",
        HERE,
        "--backend",
        "bench",
        *(f"--tag={tag}" for tag in tags),
    ]
    commands = {"plain pytest": plain, "kconform, cold": ours, "kconform, warm": ours}
    seconds = {name: [] for name in commands}
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cases.json").write_text(json.dumps(cases))
            for name, command in commands.items():
                seconds[name].append(timed(command, Path(folder)))

    print(f"{len(cases)} cases, forward and backward; median wall time of {options.repeats}")
    baseline = statistics.median(seconds["plain pytest"])
    for name, times in seconds.items():
        median = statistics.median(times)
        print(
            f"{name:16} {median:6.1f} s  {median / baseline:.2f}x   ({min(times):.1f} to {max(times):.1f} s)"
        )


if __name__ == "__main__":
    main()
