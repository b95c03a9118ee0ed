"""`graph_safe`, on a pretend device whose graph replays the torch ops that it captured."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kconform import Backend
from kconform.checks.device import Device
from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.suite.discovery import Suites
from kconform.suite.single_case import case_of
from kconform.verdict.oracle import LocalOracle

OP = Suites().op("grouped_linear")
CASE = case_of(
    OP, {"shapes": {"tokens": 29, "experts": 4, "in_features": 8, "out_features": 6}, "dtypes": "float32"}
)


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.steps.append((op, args, kwargs or {}, result := op(*args, **kwargs or {})))
        return result

    def replay(self):
        for op, args, kwargs, result in self.steps:
            if not op.is_view:
                for old, new in zip(tree_leaves(result), tree_leaves(op(*args, **kwargs)), strict=True):
                    old.copy_(new)


class WithGraphs(Device):
    has_graphs = True

    def new_graph(self):
        return (graph := Graph()), graph


def product(x, weight, experts):
    return (weight[experts] @ x[..., None])[..., 0]


def on_the_device(x, weight, group_sizes):
    return product(x, weight, torch.searchsorted(group_sizes.cumsum(0), torch.arange(len(x)), right=True))


def with_kept_lengths(x, weight, group_sizes):
    experts = [at for at, size in enumerate(group_sizes.tolist()) for _ in range(size)]
    return product(x, weight, torch.tensor(experts))


def reading_the_device(x, weight, group_sizes):
    return on_the_device(x[: int(group_sizes.sum())], weight, group_sizes)


def checked(function, **declared):
    backend = Backend("acme")
    backend.kernel(OP.name, backward=False, promises=["graph_safe"], **declared)(function)
    return check_kernel(backend.kernels[OP.name], LocalOracle(OP, CASE), CASE, Site(WithGraphs()))


def test_a_kernel_that_stays_on_the_device_is_safe():
    assert checked(on_the_device)["promises"] == {"graph_safe": "kept"}


@pytest.mark.parametrize(
    ("kernel", "words"), [(with_kept_lengths, "replayed on the case's"), (reading_the_device, "was captured")]
)
def test_one_that_reads_lengths_on_the_host_is_not(kernel, words):
    result = checked(kernel)
    assert result["check"] == "graph_safe" and words in result["message"]


def test_it_may_read_them_while_it_prepares():
    experts = torch.zeros(CASE.shapes["tokens"], dtype=torch.long)

    def plan(group_sizes):
        experts.copy_(torch.tensor([at for at, size in enumerate(group_sizes) for _ in range(int(size))]))

    result = checked(lambda x, weight, group_sizes: product(x, weight, experts), prepare=plan)
    assert (result["status"], result["promises"]) == ("passed", {"graph_safe": "kept"})
