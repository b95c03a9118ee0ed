import pytest

from repro.planted import BareEnvironment, Vendor


@pytest.fixture
def vendor(tmp_path):
    return Vendor(tmp_path)


@pytest.fixture(scope="session")
def no_kconform(tmp_path_factory):
    return BareEnvironment(tmp_path_factory.mktemp("bare"), "numpy")
