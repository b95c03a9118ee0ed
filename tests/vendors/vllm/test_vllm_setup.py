"""What is said when the vLLM backends cannot start."""

import re
import sys
from fnmatch import fnmatchcase
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from workspace import CHECKOUT

from ..harness import session_of
from .library import MIDDLE
from .machines import install


def install_without_vllm():
    install()
    sys.modules.update(dict.fromkeys(name for name in list(sys.modules) if name.split(".")[0] == "vllm"))


def install_without_kernels():
    install()
    torch.ops._C = SimpleNamespace()


@pytest.mark.parametrize(
    ("machine", "backend", "device", "reason"),
    [
        (install_without_vllm, "vllm_paged", None, "is not installed."),
        (install_without_kernels, "vllm", None, "its compiled ops did not load."),
        (install, "vllm", "cpu", "needs the CPU build of vLLM 0.35 or later."),
        (partial(install, build="cpu"), "vllm", None, "use --device cpu."),
        (partial(install, MIDDLE), "vllm_triton", None, "needs vLLM 0.35 or later."),
    ],
)
def test_what_is_missing_is_named(machine, backend, device, reason):
    assert session_of(machine, backend, device).endswith(reason)


def test_the_cases_that_show_the_bugs_of_the_cpu_build_exist():
    page = (CHECKOUT / "docs/bugs.md").read_text(encoding="utf-8")
    section = page.partition("## In vLLM's CPU build")[2].partition("\n## ")[0]
    patterns = re.findall(r"`(\w+-\S+)` \|$", section, re.MULTILINE)
    cases = load_cases(Suites(), Selection(ops=[each.partition("-")[0] for each in patterns]))
    assert patterns
    for pattern in patterns:
        assert any(fnmatchcase(case.id, pattern) for case in cases), pattern
