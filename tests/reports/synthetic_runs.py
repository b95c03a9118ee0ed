"""Writes made-up results files for the tests of reports."""

import hashlib
import io
import itertools
import json
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from kconform.cli import main
from kconform.results.store import selection_hash


def result(status="passed", *, op="norm", dtype="float32", error=1e-7, shapes=None, params=None, **more):
    shapes, params = shapes or {"rows": 4, "width": 64}, params or {}
    words = [f"{key}:{value}" for key, value in (shapes | params | more.get("layouts", {})).items()]
    record = {
        "kind": "result",
        "backend": "acme",
        "op": op,
        "case": "-".join([op, "grid", dtype, *words]),
        "dtype": dtype,
        "status": status,
        "check": "values" if status in ("failed", "xfailed") else None,
        "message": "" if status == "passed" else f"it {status}",
        "shapes": shapes,
        "params": params,
        "values": "normal",
        "layouts": {},
        "seconds": 0.5,
    }
    if status in ("passed", "failed", "xfailed", "xpassed"):
        figures = dict.fromkeys(("max_abs", "diff1", "diff2", "mare", "mere", "rmse"), error)
        output = {"name": "y", "shape": [4, 64], "ratio": 0.3, **figures}
        if record["check"]:
            worst = [{"index": [3, 63], "got": "nan", "expected": 1.25, "limit": 0.001}]
            blocks = {"rows": 4, "columns": 64, "cells": [[0.1, 0.5, 0.1, 1e6]] * 4}
            output |= {"ratio": 40.0, "bad": 7, "worst": worst, "map": blocks}
        record["outputs"] = [output]
    return record | more


def each(*statuses, **more):
    """One result for each status, of cases that differ in their number of rows."""
    return [result(status, shapes={"rows": i, "width": 64}, **more) for i, status in enumerate(statuses, 1)]


def grid(fails, **more):
    """A product of cases; `fails(case)` gives a status, or a truth value for failed."""
    axes = {
        "dtype": ["float16", "bfloat16", "float32"],
        "rows": [0, 1, 7, 64, 300],
        "width": [8, 13, 24, 30, 64, 100],
        "causal": [False, True],
        "x": ["contiguous", "transposed"],
    }
    results = []
    for values in itertools.product(*axes.values()):
        case = dict(zip(axes, values, strict=True))
        status = fails(case)
        results.append(
            result(
                status if isinstance(status, str) else "failed" if status else "passed",
                dtype=case["dtype"],
                shapes={"rows": case["rows"], "width": case["width"]},
                params={"causal": case["causal"]},
                layouts={} if case["x"] == "contiguous" else {"x": case["x"]},
                **more,
            )
        )
    return results


def write_run(folder, results, label="acme", **header):
    run = {
        "kind": "run",
        "format": 1,
        "backend": "acme",
        "label": label,
        "started": "2026-01-02T03:04:05Z",
        "device": "cpu",
        "device_name": "Acme 100",
        "versions": {"torch": "2.4.0", "acme": "1.0"},
        "suite_hash": "abc123",
        "planned": len(results),
        "selection_hash": selection_hash(record["case"] for record in results),
        "rerun": ["kconform", "repro", "--backend", "acme", "--suite", "my suite"],
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"run{len(list(folder.glob('*.jsonl')))}.jsonl"
    run |= header
    records = [run, *(record | {"backend": run["backend"]} for record in results)]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def retired(results):
    """The header's record of these cases, which are of one op."""
    return {
        results[0]["op"]: "".join(hashlib.sha256(one["case"].encode()).hexdigest()[:8] for one in results)
    }


def kconform(*arguments):
    """Run a command in this process. Returns its exit code and all that it printed."""
    printed, code = io.StringIO(), 0
    with (
        redirect_stdout(printed),
        redirect_stderr(printed),
        mock.patch("sys.argv", ["kconform", *map(str, arguments)]),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return code, printed.getvalue()


AWKWARD = "</script><img id=planted src=x> \"q' & {{ 7*7 }} | [a](b) 漢字\x00\ud800"


def awkward_run(folder, text=AWKWARD):
    """A run with `text` wherever a results file holds text."""
    said = dict.fromkeys(("op", "dtype", "message", "reason", "function", "values", "output", "level"), text)
    results = each(
        "failed", "xfailed", "unsupported", "passed", params={text: text}, layouts={text: text}, **said
    )
    results[0] |= {"also_failed": [{"check": text, "message": text}], "warnings": [text]}
    results[3] |= {"forward_only": True, "backward_declined": text}
    results[0]["outputs"][0]["name"] = text
    lists = {key: [text] for key in ("emulation", "patches", "rerun")}
    lists |= {"replaced_references": {text: text}, "families": {text: text}, "seed": text}
    return write_run(folder, results, text, backend=text, device_name=text, versions={text: text}, **lists)
