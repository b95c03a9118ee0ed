"""Times kconform beside its targets, and prints a table. Run it on a quiet machine.

`plain` and `small` compare with a plain pytest file on the same cases and kernels. Their contenders take
turns, so that a change in the machine's load meets all of them.
"""

import argparse
import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from kconform.contract import Operand, Weight
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.worker.process import usable_cores

HERE = Path(__file__).parent.resolve()
CHECKOUT = HERE.parents[1]
KCONFORM = [sys.executable, "-m", "kconform"]
PLAIN = [sys.executable, "-m", "pytest", "-q", "-c", os.devnull, "--noconftest", "--rootdir=."]
PLAIN += [HERE / "plain.py", "--html=plain.html", "--self-contained-html"]


class Time(NamedTuple):
    wall: float
    processor: float
    """Summed over all processes."""


def describe_for_plain(tags):
    suites = Suites([HERE])
    described = []
    for case in load_cases(suites, Selection([HERE / "cases"], tags=tags), cache=False):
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


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(command, folder):
    variables = {"KCONFORM_CACHE": f"{folder}/cache", "PLAIN_CASES": f"{folder}/cases.json"}
    started, used = time.perf_counter(), processor_seconds()
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return Time(time.perf_counter() - started, processor_seconds() - used)


def median(times):
    return Time(*map(statistics.median, zip(*times, strict=True)))


def show(measure, result="", target="", took=None):
    times = [f"{seconds:.{2 if seconds < 10 else 0}f} s" for seconds in took] if took else ["", ""]
    print(f"| {' | '.join([measure, *times, result, target])} |", flush=True)


def beside_plain_pytest(repeats, tags, cold_target, warm_target):
    cases = describe_for_plain(tags)
    ours = [*KCONFORM, "run", HERE / "cases", "--suite", HERE, "--backend", "bench"]
    ours += [f"--tag={tag}" for tag in tags]
    rounds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cases.json").write_text(json.dumps(cases))
            rounds.append([timed(command, folder) for command in (PLAIN, ours, ours)])
    plain, cold, warm = map(median, zip(*rounds, strict=True))
    show(f"Plain pytest, {' '.join([str(len(cases)), *tags])} cases", took=plain)
    show("The same in kconform, cold", f"{cold.wall / plain.wall:.2f} x plain", f"{cold_target} x", cold)
    show("The same in kconform, warm", f"{warm.wall / plain.wall:.2f} x plain", f"{warm_target} x", warm)


def level(name, target, cache_target=None, options=()):
    with tempfile.TemporaryDirectory() as folder:
        took = timed([*KCONFORM, "run", "--backend", "cpu", "--level", name, "--out=out", *options], folder)
        with Path(folder, "out/cpu.jsonl").open() as file:
            run = json.loads(file.readline())
        scope = f"{run['planned']:,} cases of {len(run['suite_ops'])} ops"
        show(" ".join([f"The {name} level, cold", *options]), scope, target, took)
        if cache_target:
            size = sum(file.stat().st_blocks * 512 for file in Path(folder, "cache").rglob("*"))
            show("The cache after it", f"{size / 1e9:.2f} GB", cache_target)


def alone(measure, command, target, repeats):
    with tempfile.TemporaryDirectory() as folder:
        show(measure, "", target, median([timed(command, folder) for _ in range(repeats)]))


ROWS = {
    "help": lambda repeats: alone("`kconform --help`", [*KCONFORM, "--help"], "0.3 s", 3 * repeats),
    "small": lambda repeats: beside_plain_pytest(repeats, ["small"], 1.5, 1),
    "plain": lambda repeats: beside_plain_pytest(repeats, [], 0.9, 0.4),
    "smoke": lambda repeats: level("smoke", "20 s"),
    "standard": lambda repeats: level("standard", "360 s", "2 GB"),
    "parallel": lambda repeats: level("standard", "360 s", options=[f"-n{usable_cores()}"]),
    "test": lambda repeats: alone("`make test`", ["make", "-C", CHECKOUT, "test"], "240 s", 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, help="measure just this; repeatable")
    parser.add_argument("--repeats", type=int, default=3, help="for the medians of help, small and plain")
    options = parser.parse_args()
    # As pip does when it installs, and has done for pytest.
    for folder in ("src", "references", "backends"):
        compileall.compile_dir(CHECKOUT / folder, quiet=1)
    print(f"| Measure, on {usable_cores()} cores | Wall time | Processor time | Result | Target |")
    print("|---|--:|--:|--:|--:|")
    for name in options.only or ROWS:
        ROWS[name](options.repeats)


if __name__ == "__main__":
    main()
