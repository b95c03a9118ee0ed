import textwrap
from contextlib import ExitStack, closing

import pytest

from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

HEADER = """
import os, signal, time
import torch
import torch.distributed as dist
from kconform import Backend, Unavailable, Unsupported

backend = Backend("acme", "cpu")

def summed(x):
    y = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(y)
    return y
"""


class Lab:
    """A private suite with the backend `acme`, run on real groups."""

    def __init__(self, folder, resources):
        self.folder = folder
        self._resources = resources
        (folder / "backends").mkdir()

    def write_backend(self, source):
        (self.folder / "backends/acme.py").write_text(HEADER + textwrap.dedent(source))

    def start(self, source=None, **options):
        if source:
            self.write_backend(source)
        runner = BackendRunner(Suites([self.folder]), "acme" if source else "cpu", RunnerOptions(**options))
        assert "unavailable" not in runner.info, runner.info
        return self._resources.enter_context(closing(runner))

    def case(self, op="all_reduce", entry="", **shapes):
        file = self.folder / "case.yaml"
        sizes = {"seq": 4, "batch": 2, "hidden": 3} if op == "pipeline_exchange" else {"rows": 4}
        file.write_text(f"op: {op}\ncases: [{{shapes: {sizes | shapes}, dtypes: float32, {entry}}}]")
        (case,) = load_cases(Suites([self.folder]), Selection([file]))
        return case


@pytest.fixture
def lab(tmp_path):
    with ExitStack() as resources:
        yield Lab(tmp_path, resources)
