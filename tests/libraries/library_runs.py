"""Running the shipped cases on a real library, at its pinned release or an earlier one."""

import sys
from pathlib import Path

# Pinned, but installed apart like the earlier releases.
PINNED_APART = {"transformers": "transformers-5.27.1"}


def run_backend(workspace, backend, *options, release=None, code=0):
    """The run's first line, and its results by case id."""
    out = f"out{len(list(workspace.root.iterdir()))}"
    workspace.env.pop("PYTHONPATH", None)
    if release := release or PINNED_APART.get(backend):
        folder = Path(sys.prefix, "releases", release)
        assert folder.is_dir(), f"{folder} is missing: run `make libraries`"
        workspace.env["PYTHONPATH"] = str(folder)
    workspace.kconform("run", "--backend", backend, "--out", out, *options).expect(code)
    file = f"{out}/{backend}.jsonl"
    return workspace.header(file), workspace.results(file)


def with_status(results, status):
    return {case: result for case, result in results.items() if result["status"] == status}


def each_as(option, values):
    return [word for value in values for word in (option, value)]
