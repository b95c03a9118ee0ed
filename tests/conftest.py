import importlib
import sys
from pathlib import Path

import pytest

from workspace import Workspace


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test reads or fills the user's reference cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KCONFORM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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
