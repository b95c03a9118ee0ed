"""`kconform watch` on real models: run.py [models] [faults] [speed]. docs/watch.md has the figures.

It needs transformers, and downloads SmolLM2-135M and ResNet-50. It exits 1 on a false alarm, a changed
bit or a fault that is not blamed on its op alone.
"""

import contextlib
import io
import statistics
import sys
import tempfile
import time
from collections import Counter

import torch
import transformers
import workloads
from faults import FAULTS, planted

import kconform


def fresh(workload, dtype):
    torch.manual_seed(0)
    return workload(dtype)


def watched(work):
    """The work's results, the watch's, and the seconds until the work and until the reports were done."""
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        started = time.perf_counter()
        with kconform.watch(out=out) as outcome:
            tensors = work()
            worked = time.perf_counter() - started
        return tensors, outcome.results, worked, time.perf_counter() - started


def having(status, results):
    return Counter(each["function"] for each in results if each["status"] == status)


def models():
    print("| Model | dtype | Calls judged | Ops | Wrong | As torch's own kernel | Same bits |", flush=True)
    for workload in workloads.MODELS:
        for dtype in (torch.float32, torch.bfloat16):
            plain = fresh(workload, dtype)()
            tensors, results, *_ = watched(fresh(workload, dtype))
            passed, wrong, imprecise = (having(each, results) for each in ("passed", "failed", "xfailed"))
            is_same = all(map(torch.equal, plain, tensors))
            judged = passed + wrong + imprecise
            cells = (
                workload.__name__,
                dtype,
                judged.total(),
                len(judged),
                dict(wrong),
                dict(imprecise),
                is_same,
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            for each in {each["op"]: each for each in results if "failed" in each["status"]}.values():
                print(each["function"], each["module"], each["message"], file=sys.stderr)
            yield is_same and not wrong


def faults():
    print("| Op | Fault | Model | Blamed |", flush=True)
    for fault in FAULTS:
        work = fresh(getattr(workloads, fault.workload), fault.dtype)
        with planted(fault):
            blamed = list(having("failed", watched(work)[1]))
        print(f"| {fault.op} | {fault.what} | {fault.workload} | {', '.join(blamed)} |", flush=True)
        yield blamed == [f"aten::{fault.op}"]


def speed():
    for dtype in (torch.float32, torch.bfloat16):
        work, times = fresh(workloads.generation, dtype), []
        work()
        for _ in range(3):
            started = time.perf_counter()
            work()
            times.append((time.perf_counter() - started, *watched(work)[2:]))
        plain, worked, done = map(statistics.median, zip(*times, strict=True))
        print(
            f"{dtype}: plain {plain:.2f} s; watched {worked:.2f} s ({worked / plain:.1f} times); "
            f"with all verdicts and reports {done:.2f} s ({done / plain:.1f} times)",
            flush=True,
        )
    return ()


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parts = {each.__name__: each for each in (models, faults, speed)}
    sys.exit(not all([result for name in sys.argv[1:] or parts for result in parts[name]()]))  # noqa: C419
