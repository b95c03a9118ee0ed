"""A vendor's runs of the profile in tiny/, and the edits that a package may suffer."""

import json
import shutil
from pathlib import Path

from click.testing import CliRunner

from kconform.cli import main
from workspace import Finished

HERE = Path(__file__).parent


def kconform(*arguments):
    """In this process, which spares the import of torch."""
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return Finished(done.exit_code, done.output)


def install(workspace):
    """Gives the options of a run."""
    for folder in ("tiny", "vendor"):
        shutil.copytree(HERE / folder, workspace.root / folder)
    kconform("profile", "pin", workspace.root / "tiny").expect(0)
    return "--profile", "tiny", "--suite", "vendor"


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def edit(path, fits, *dropped, **changes):
    """Changes the first line that fits, and gives it."""
    lines = read_lines(path)
    line = next(line for line in lines if fits(line))
    line.update(changes)
    for key in dropped:
        del line[key]
    write_lines(path, lines)
    return line


def is_header(line):
    return line["kind"] == "run"


def has(key=None, **values):
    return lambda line: (key is None or key in line) and values.items() <= line.items()


def is_plain_pass(line):
    return line.get("status") == "passed" and "stored" not in line
