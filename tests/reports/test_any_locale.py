"""Paths and labels with letters that the locale lacks."""

import os
import subprocess
import sys

from synthetic_runs import each, write_run

BACKEND = """
from kconform import Backend

backend = Backend("mine", device="cpu")

@backend.kernel("softmax", backward=False)
def softmax(x):
    print("归一化")
    return x.softmax(-1)
"""
CASES = "op: softmax\ncases: {name: a, shapes: {batch: 1, seq: 2, hidden: 8}, dtypes: float32}"


def kconform(folder, command, **settings):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"} | settings
    arguments = [sys.executable, "-m", "kconform", *command.split()]
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True)
    printed = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0, printed
    return printed


def test_a_run_and_its_reports_in_an_ascii_locale(tmp_path):
    (tmp_path / "größe/backends").mkdir(parents=True)
    (tmp_path / "größe/backends/mine.py").write_text(BACKEND, encoding="utf-8")
    # The second name is not even UTF-8.
    name = os.fsdecode("größe/f".encode() + b"\xe4lle.yaml")
    (tmp_path / name).write_text(CASES)
    kconform(tmp_path, f"run {name} --suite größe --backend mine --label 昇腾 --out größe/1")
    assert "昇腾: no findings" in (tmp_path / "größe/1/index.html").read_text(encoding="utf-8")
    assert "Report: größe/2/index.html" in kconform(tmp_path, "report größe/1 --out größe/2")


def test_a_terminal_that_lacks_a_letter_gets_its_escape(tmp_path):
    write_run(tmp_path, each("failed", message="归"))
    assert r"such as: \u5f52" in kconform(tmp_path, "draft .", PYTHONIOENCODING="latin-1")
