"""Time `kconform report` on 100,000 made-up results, and the page in headless Chromium.

    python benchmarks/report_scale.py [--results N] [--devices N] [--ops N] [--scattered SHARE] [--keep DIR]

Exits 1 if the build takes over 20 s, the page is over 25 MB, or it takes over 3 s to become usable.
With more results, the first two limits grow in proportion.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24}
AXES = {
    "dtype": list(ROUNDING),
    "batch": [1, 2, 5],
    "seq": [0, 1, 7, 64, 129, 1024],
    "hidden": [8, 13, 64, 100, 256, 4096],
    "causal": [False, True],
    "values": ["normal", "large", "tiny"],
    "x": ["contiguous", "transposed", "sliced"],
}
BUGS = [
    lambda case: case["dtype"] == "bfloat16" and case["hidden"] % 8,
    lambda case: case["seq"] > 64 and case["causal"],
    lambda case: case["x"] == "transposed" and case["batch"] > 1,
]


def tensor(name: str, case: dict, failed: bool, rng: random.Random) -> dict:
    """Every figure is random, so that the page compresses no better than a real one."""
    error = ROUNDING[case["dtype"]] * (300 if failed else 1)
    metrics = {"name": name, "shape": [case["batch"], case["seq"], case["hidden"]]}
    metrics["ratio"] = round(10 ** rng.uniform(0.1, 2) if failed else rng.betavariate(3, 8), 4)
    for figure in ("max_abs", "diff1", "diff2", "mare", "mere", "rmse"):
        metrics[figure] = float(f"{error * rng.lognormvariate(0, 1):.4g}")
    if failed:
        columns = min(case["hidden"], 48)
        cells = [
            [round(rng.random() * (40 if j > 0.8 * columns else 0.6), 2) for j in range(columns)]
            for _ in range(24)
        ]
        worst = [
            {"index": [0, i, 7], "got": rng.random(), "expected": rng.random(), "limit": error}
            for i in range(5)
        ]
        metrics |= {
            "bad": 99,
            "worst": worst,
            "map": {"rows": 128, "columns": case["hidden"], "cells": cells},
        }
    return metrics


def result(op: int, case: dict, device: int, scattered: float, rng: random.Random) -> dict:
    failed = rng.random() < scattered or ((op + device) % 6 == 0 and bool(BUGS[op % len(BUGS)](case)))
    settings = "-".join(f"{axis}:{value}" for axis, value in case.items() if axis != "dtype")
    return {
        "kind": "result",
        "backend": f"vendor{device}",
        "op": f"op{op}",
        "case": f"op{op}-grid-{case['dtype']}-{settings}",
        "dtype": case["dtype"],
        "status": "failed" if failed else "passed",
        "check": "values" if failed else None,
        "message": f"y: {rng.randrange(9999)} elements are beyond their limit" if failed else "",
        "shapes": {axis: case[axis] for axis in ("batch", "seq", "hidden")},
        "params": {"causal": case["causal"]},
        "values": case["values"],
        "layouts": {} if case["x"] == "contiguous" else {"x": case["x"]},
        "outputs": [
            tensor(name, case, failed and name == "y", rng) for name in ("y", "grad x", "grad weight")
        ],
        "seconds": round(rng.random() / 10, 4),
    }


def write_runs(folder: Path, results: int, devices: int, ops: int, scattered: float) -> None:
    rng = random.Random(0)
    grid = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
    cases = [(op, case) for op in range(ops) for case in rng.sample(grid, results // devices // ops)]
    folder.mkdir(parents=True, exist_ok=True)
    for device in range(devices):
        run = {"kind": "run", "format": 1, "backend": f"vendor{device}", "planned": len(cases)}
        with (folder / f"vendor{device}.jsonl").open("w") as file:
            print(json.dumps(run), file=file)
            for op, case in cases:
                print(json.dumps(result(op, case, device, scattered, rng)), file=file)


def build(folder: Path) -> float:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "kconform", "report", folder, "--out", folder])
    _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    print(
        f"build: {seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s CPU, {usage.ru_maxrss >> 10} MiB)"
    )
    return seconds


def use(index: Path) -> float:
    """The time from opening the file until a search has been answered and a case is on screen."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(index.resolve().as_uri())
        page.wait_for_selector("#results tbody tr")
        painted = page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime / 1000")
        listed = time.perf_counter() - start
        page.fill("[name=q]", "op3 transposed")
        page.click("#results tbody a")
        page.wait_for_selector("#case[open] .metrics")
        seconds = time.perf_counter() - start
    print(f"page: first screen after {painted:.1f} s; cases listed after {listed:.1f} s")
    print(f"page: searched and one opened after {seconds:.1f} s")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--devices", type=int, default=5)
    parser.add_argument("--ops", type=int, default=25)
    parser.add_argument("--scattered", type=float, default=0.005, help="share of cases that fail by no rule")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs and the report in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        write_runs(folder, options.results, options.devices, options.ops, options.scattered)
        seconds = build(folder)
        megabytes = (folder / "index.html").stat().st_size / 1e6
        print(f"index.html: {megabytes:.1f} MB")
        scale = max(options.results / 100_000, 1)
        return int(use(folder / "index.html") > 3 or seconds > 20 * scale or megabytes > 25 * scale)


if __name__ == "__main__":
    sys.exit(main())
