import importlib
import sys

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def modeling(transformers):
    """From a model type to the module with its layers."""
    with pytest.MonkeyPatch.context() as patch:
        # The recurrent layers' decorator would import it, and hand the calls to it.
        patch.setitem(sys.modules, "fla", None)
        yield lambda model: importlib.import_module(f"transformers.models.{model}.modeling_{model}")
