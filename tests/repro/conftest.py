import pytest

from repro.planted import BareEnvironment, Vendor


@pytest.fixture
def vendor(tmp_path):
    return Vendor(tmp_path)


@pytest.fixture(scope="session")
def torch_alone(tmp_path_factory):
    environment = BareEnvironment(tmp_path_factory.mktemp("bare"))
    assert "No module named 'numpy'" in environment.run("-c", "import numpy").text
    return environment
