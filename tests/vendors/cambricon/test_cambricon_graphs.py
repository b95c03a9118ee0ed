"""The adapters do not stand in the way of `--promise graph_safe` or `--no-fallback`."""

import dataclasses
import functools
import itertools

import pytest

from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.suite.discovery import Suites

from ..device import put_on_device
from ..harness import Started, isolated
from . import graphs
from .machines import DEVIATION
from .samples import options_of, own_kernels, sample

MOST_CASES = 4
READ_BY_THE_VENDOR = {"causal_conv1d", "causal_conv1d_step", "gated_delta_rule"}


def on_the_device(backend, function):
    @functools.wraps(function)
    def simulated(**arguments):
        with backend.simulation:
            return function(**put_on_device(arguments))

    return simulated


def run_with_promises():
    graphs.install()
    suites, results = Suites(), {}
    backend = Started(suites, "mlu")
    site = Site(graphs.WithGraphs(), no_fallback=True, promises=("graph_safe",))

    def checked(kernel):
        if kernel.launch:
            kernel = dataclasses.replace(kernel, launch=on_the_device(backend, kernel.launch))
        check = functools.partial(check_kernel, kernel, site=site, figures=False, repeat="never")
        found = (
            each
            for each in sample(suites, kernel, check, options_of, "smoke")
            if each["status"] != "unsupported"
        )
        return list(itertools.islice(found, MOST_CASES))

    for kernel in own_kernels(suites, backend):
        if kernel.op != "ffn":
            results[kernel.op] = checked(kernel)
    unprepared = dataclasses.replace(backend.kernels["attention_varlen"], prepare=None, launch=None)
    return results, checked(unprepared)


@pytest.fixture(scope="module")
def runs():
    return isolated(run_with_promises)


def test_a_graph_breaks_only_where_the_vendors_code_reads_the_device(runs):
    failures = {
        op: [each for each in results if each["status"] != "passed"] for op, results in runs[0].items()
    }
    for op, results in runs[0].items():
        expected = "reads the device while" if op in READ_BY_THE_VENDOR else DEVIATION
        assert all(expected in each["message"] for each in failures[op]), (op, failures[op])
        assert failures[op] if op in READ_BY_THE_VENDOR else len(failures[op]) < len(results), op


def test_without_its_prepare_step_an_adapter_breaks_the_graph(runs):
    assert {each["check"] for each in runs[1]} == {"graph_safe"}
