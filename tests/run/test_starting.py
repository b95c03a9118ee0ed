"""What a command loads, and what its workers inherit from it."""

import subprocess
import sys

from toy_suite import RUN, install, sibling

ALL_HELP = """
import sys
from click.testing import CliRunner
from kconform.cli import main

for words in [[], *([name] for name in main.list_commands(None))]:
    shown = CliRunner().invoke(main, [*words, "--help"])
    assert shown.exit_code == 0 and "Usage:" in shown.output, words
    assert not {"torch", "numpy", "pandas", "pytest", "jinja2"} & set(sys.modules), words
assert "fuzz" in CliRunner().invoke(main, ["--help"]).output
"""
FRESH = """
import ctypes, os, sys
import psutil

def fresh():
    assert "hugetlb" in psutil.Process().environ()["GLIBC_TUNABLES"]
    assert os.environ["OMP_WAIT_POLICY"] == "active"
    assert not {"pytest", "pandas"} & set(sys.modules) and sys.argv[1:] == []
    assert not [name for name in os.environ if name.startswith(("KCONFORM_RESTARTED", "PYTEST"))]
    assert os.getsid(os.getppid()) == os.getppid() and sys.stdin.read() == ""

@backend.kernel("gate")
def gate(x, weight):
    fresh()
    print("from Python", end=" ")
    ctypes.CDLL(None).printf(b"and from C")
    os.abort()
"""


def test_no_help_imports_a_large_library():
    subprocess.run([sys.executable, "-c", ALL_HELP], check=True)


def test_torch_is_imported_once_and_a_worker_is_as_if_newly_started(workspace, monkeypatch):
    install(workspace)
    sibling(workspace, "probing", FRESH)
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    workspace.env |= {"OMP_WAIT_POLICY": "active", "PYTHONUNBUFFERED": "", "PYTHONPROFILEIMPORTTIME": "1"}
    finished = workspace.kconform(*RUN, "--backend", "probing", "--out", "out").expect(1, "1 crashed")
    assert [line.split()[-1] for line in finished.text.splitlines() if "|" in line].count("torch") == 1
    [result] = workspace.results("out/probing.jsonl").values()
    assert "from Python and from C" in result["output"]
    assert "probing.py" in result["output"] and "click" not in result["output"]
