"""Running kconform on the emulated device."""

import textwrap
from pathlib import Path

SUITE = Path(__file__).parent / "suite"
OPENING = """
import itertools
import torch
import torch.nn.functional as F
from kconform import Backend, Unsupported

backend, calls = Backend("{name}"), itertools.count()
"""


def run(workspace, *arguments, device="emu:0"):
    return workspace.kconform(
        "run", *arguments, "--suite", SUITE, "--device", device, "-n", "0", "--out", "out"
    )


def run_backends(workspace, cases, sources, *options):
    """One run of several backends. Gives each one's results by the names of their cases."""
    for name, source in sources.items():
        parts = [OPENING.format(name=name), *map(textwrap.dedent, source)]
        workspace.write(f"mine/backends/{name}.py", "\n".join(parts))
    files = [workspace.write(f"cases/{index}.yaml", text) for index, text in enumerate(cases)]
    run(workspace, *files, "--suite", "mine", *(f"--backend={name}" for name in sources), *options).expect(1)
    return {
        name: {result["name"]: result for result in workspace.results(f"out/{name}.jsonl").values()}
        for name in sources
    }


def assert_only(results, names, status, check, *phrases):
    """Those cases ended so, and every other one passed."""
    unpassed = {name: each["status"] for name, each in results.items() if each["status"] != "passed"}
    assert unpassed == dict.fromkeys(names, status), [each["message"] for each in results.values()]
    for name in names:
        assert results[name]["check"] == check, results[name]["message"]
        for phrase in phrases:
            assert phrase in results[name]["message"]
