import pytest

from kconform.errors import InputError
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection


class Files:
    """Loads text or bytes as a case file."""

    def __init__(self, folder):
        self.suites = Suites()
        self.path = folder / "my cases é.yml"

    def write(self, content):
        self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.path

    def cases(self, content, **selection):
        return load_cases(self.suites, Selection([self.write(content)], **selection))

    def ids(self, content, **selection):
        return [case.id for case in self.cases(content, **selection)]

    def error(self, content, **selection):
        with pytest.raises(InputError) as raised:
            self.cases(content, **selection)
        return raised.value


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("cases"))
