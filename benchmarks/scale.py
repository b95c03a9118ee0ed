"""Time and memory at scale: collecting many cases, and a long run of a kernel that leaks.

    python benchmarks/scale.py collect [--cases 10000 100000]
    python benchmarks/scale.py run [--cases 20000]

Exits 1 if a figure misses its target.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

MIB = 1 << 20
MOST_SECONDS, MOST_BYTES = 30, 10**9
MOST_PARENT_GROWTH, MOST_WORKER_GROWTH = 16 * MIB, 1200 * MIB
LEAKY = """
import torch.nn.functional as F
from kconform import Backend

backend = Backend("leaky")
kept = []

@backend.kernel("rms_norm")
def rms_norm(x, weight, eps):
    kept.append(bytearray(b"x") * (256 << 10))
    return F.rms_norm(x, weight.shape, weight, eps)
"""


def one_entry(cases: int) -> str:
    shapes = f"{{batch: 1, seq: 2, hidden: {list(range(8, 108))}}}"
    seeds = list(range(cases // 100))
    return f"op: rms_norm\ncases:\n  - {{shapes: {shapes}, dtypes: float32, seeds: {seeds}}}\n"


def many_entries(cases: int) -> str:
    entry = "  - name: n{0}\n    shapes: {{batch: 1, seq: 2, hidden: {1}}}\n    dtypes: float32\n"
    return "op: rms_norm\ncases:\n" + "".join(entry.format(each, 8 + each % 100) for each in range(cases))


def start(folder: Path, text: str, *arguments: str) -> subprocess.Popen[bytes]:
    (folder / "cases.yaml").write_text(text)
    command = [sys.executable, "-m", "kconform", "run", "cases.yaml", *arguments]
    with (folder / "log").open("wb") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log)


def collect(folder: Path, sizes: list[int]) -> bool:
    met = True
    print(f"{'file':<14}{'cases':>9}{'wall s':>9}{'CPU s':>9}{'peak MiB':>10}")
    for write in (one_entry, many_entries):
        for cases in sizes:
            started = time.perf_counter()
            process = start(folder, write(cases), "--backend", "cpu", "--", "--collect-only")
            _, status, usage = os.wait4(process.pid, 0)
            wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            if status or f"{cases} tests collected" not in (folder / "log").read_text():
                sys.exit(f"{write.__name__} did not collect {cases} cases")
            print(f"{write.__name__:<14}{cases:>9,}{wall:>9.1f}{cpu:>9.1f}{peak / MIB:>10.0f}", flush=True)
            met &= cases > 100_000 or (wall < MOST_SECONDS and peak < MOST_BYTES)
    return met


def run(folder: Path, cases: int) -> bool:
    (folder / "suite/backends").mkdir(parents=True)
    (folder / "suite/backends/leaky.py").write_text(LEAKY)
    options = ("--suite", "suite", "--backend", "leaky", "--out", "out", "--no-cache")
    process = start(folder, one_entry(cases), *options)
    samples = sample_memory(psutil.Process(process.pid), folder / "out/leaky.jsonl", cases)
    if process.wait():
        sys.exit((folder / "log").read_text())
    print(f"{'cases done':>10}{'pytest MiB':>12}{'worker MiB':>12}")
    for done, parent, worker in [*samples[:: max(1, len(samples) // 10)], samples[-1]]:
        print(f"{done:>10,}{parent / MIB:>12.0f}{worker / MIB:>12.0f}")
    # The first tenth includes imports that are done in the background.
    settled = [parent for done, parent, _ in samples if done > cases // 10]
    growth, peak = max(settled) - settled[0], max(worker for *_, worker in samples)
    print(f"pytest grew by {growth / MIB:.1f} MiB; the kernel leaked {cases / 2:,.0f} MiB in all", end="")
    print(f", and its worker peaked at {peak / MIB:.0f} MiB")
    return growth < MOST_PARENT_GROWTH and peak - samples[0][2] < MOST_WORKER_GROWTH


def sample_memory(process: psutil.Process, results: Path, cases: int) -> list[tuple[int, int, int]]:
    """The cases done, pytest's memory and its largest descendant's, until the last case ends."""
    samples, done, offset = [], -1, 0
    while process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.2)
        with suppress(psutil.Error, FileNotFoundError):
            parent = process.memory_info().rss
            worker = max((each.memory_info().rss for each in process.children(recursive=True)), default=0)
            with results.open("rb") as file:
                file.seek(offset)
                done, offset = done + file.read().count(b"\n"), file.tell()
            if 0 < done < cases:
                samples.append((done, parent, worker))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["collect", "run"])
    parser.add_argument("--cases", type=int, nargs="+", help="multiples of 100")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.what == "collect":
            met = collect(Path(name), arguments.cases or [10_000, 100_000])
        else:
            met = run(Path(name), max(arguments.cases or [20_000]))
    sys.exit(0 if met else "a target was missed")


if __name__ == "__main__":
    main()
