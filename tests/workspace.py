"""A user's folder: write files into it, run `kconform` or `pytest` there, and read the results."""

import json
import os
import subprocess
import sys
import textwrap
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from warm_commands import MARK, WarmCommand, can_be_warm

CHECKOUT = Path(__file__).resolve().parents[1]
_PATIENCE = 400
_MARK = "KCONFORM_TEST_WORKSPACE"


@dataclass
class Finished:
    code: int
    text: str
    """Standard output and standard error."""

    def expect(self, code, *phrases):
        assert self.code == code, f"exit code {self.code}, not {code}:\n{self.text}"
        assert "Traceback" not in self.text and "INTERNALERROR" not in self.text, self.text
        for phrase in phrases:
            assert phrase in self.text, f"no {phrase!r} in:\n{self.text}"
        return self


class Workspace:
    def __init__(self, root):
        self.root = root
        self.env = {"OMP_NUM_THREADS": "1", _MARK: str(root)}
        self.cold = False
        """Whether `kconform` starts as it does for a user, and not as a fork of a warm process."""
        self._mark = 1 << 40 | zlib.crc32(os.fsencode(root))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def start(self, program, *arguments, cwd=None, stdout=subprocess.PIPE, prefix=()):
        """`python -m PROGRAM`, in a process group of its own as under a shell."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        arguments, cwd, environment = list(map(str, arguments)), cwd or self.root, inherited | self.env
        if program == "kconform" and not (prefix or self.cold) and can_be_warm(environment):
            return WarmCommand(arguments, cwd, environment, stdout, self._mark)
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", program, *arguments],
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )

    def finish(self, process):
        text, _ = process.communicate(timeout=_PATIENCE)
        return Finished(process.returncode, text)

    def kconform(self, *arguments, cwd=None):
        return self.finish(self.start("kconform", *arguments, cwd=cwd))

    def pytest(self, *arguments, cwd=None):
        return self.finish(self.start("pytest", *arguments, cwd=cwd))

    def header(self, file):
        return self._lines(file)[0]

    def results(self, file):
        """A results file's results by case id. None may be there twice."""
        results = self._lines(file)[1:]
        by_id = {result["case"]: result for result in results}
        assert len(by_id) == len(results)
        return by_id

    def _lines(self, file):
        return [json.loads(line) for line in (self.root / file).read_text().splitlines()]

    def processes(self):
        """The live processes that descend from a command run here, however they have detached."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_fork = process.rlimit(MARK)[0] == self._mark and process.status() != psutil.STATUS_ZOMBIE
                if is_fork or process.environ().get(_MARK) == str(self.root):
                    found.append(process)
        return found


def wait_until(condition, seconds=_PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
