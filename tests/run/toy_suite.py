"""Putting the suite in toy/ into a workspace, with cases of a test's choosing."""

import json
import shutil
from pathlib import Path

TOY = Path(__file__).parent / "toy"
RUN = ("run", "--suite", "toy", "toy/cases")


def install(workspace, tricks=("none",), op="gate", widths=(8,)):
    """One float32 case for each trick and width. The entries are named c0, c1 and so on."""
    shutil.copytree(TOY, workspace.root / "toy", dirs_exist_ok=True)
    entries = [
        {
            "name": f"c{number}",
            "shapes": {"width": list(widths)},
            "dtypes": "fp32",
            "params": {"trick": trick},
        }
        for number, trick in enumerate(tricks)
    ]
    lines = [f"op: {op}", "cases:", *(f"  - {json.dumps(entry)}" for entry in entries)]
    workspace.write(f"toy/cases/{op}.yaml", "\n".join(lines) + "\n")


def sibling(workspace, name, body=""):
    """A backend that extends `unruly`."""
    text = f"from kconform import *\nfrom . import unruly\nbackend = Backend({name!r}, extends='unruly')\n"
    workspace.write(f"toy/backends/{name}.py", text + body)


def statuses(workspace, file):
    return [result["status"] for result in workspace.results(file).values()]
