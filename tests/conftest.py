import importlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

from workspace import Workspace


def pytest_configure(config):
    """No test reads or fills the user's reference cache. xdist's processes inherit this one."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="kconform-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["KCONFORM_CACHE"] = folder.name


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def module_workspace(tmp_path_factory):
    """For one run that several tests look at: a run takes seconds to start."""
    with Workspace(tmp_path_factory.mktemp("workspace")) as made:
        yield made


@pytest.fixture(scope="module")
def transformers():
    (release,) = Path(sys.prefix, "releases").glob("transformers-*[0-9]")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(release)
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield importlib.import_module("transformers")
