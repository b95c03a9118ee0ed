import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def scripts():
    return Path(__file__).parent / "scripts"


@pytest.fixture(scope="session")
def lines():
    """The result lines in a folder's files, with those values."""

    def read(folder, **values):
        found = [
            json.loads(line) for file in folder.glob("*.jsonl") for line in file.read_text().splitlines()[1:]
        ]
        return [each for each in found if values.items() <= each.items()]

    return read


@pytest.fixture(scope="module")
def folder(module_workspace, scripts):
    shutil.copytree(scripts, module_workspace.root, dirs_exist_ok=True)
    return module_workspace
