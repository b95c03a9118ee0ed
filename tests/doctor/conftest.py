import pytest
from click.testing import CliRunner

from kconform.cli import main
from workspace import Finished


@pytest.fixture(scope="session")
def doctor():
    """The command, in this process: a new one would take longer to start than to examine."""

    def run(*arguments):
        done = CliRunner().invoke(main, ["doctor", *map(str, arguments)], catch_exceptions=False)
        return Finished(done.exit_code, done.output)

    return run
