"""The promises and --no-fallback on a device."""

import pytest
from emulated import assert_only, run_backends

pytestmark = pytest.mark.slow

CASES = """
    op: grouped_linear
    cases:
      - {name: first, shapes: {tokens: 20, experts: 4, in_features: 8, out_features: 4}, dtypes: float32}
      - {name: marked, shapes: {tokens: 29, experts: 4, in_features: 8, out_features: 6}, dtypes: float32}
      - {name: last, shapes: {tokens: 21, experts: 4, in_features: 8, out_features: 8}, dtypes: float32}
"""
KERNEL = """
    kept = {}

    def product(x, weight, experts):
        return (weight[experts] * x[:, None]).sum(-1)

    def experts_of(x, group_sizes):
        return torch.searchsorted(group_sizes.cumsum(0), torch.arange(len(x), device=x.device), right=True)

    def prepare(x, group_sizes):
        kept["lengths"] = group_sizes.tolist()
        experts = torch.arange(len(group_sizes)).repeat_interleave(group_sizes.cpu())
        kept.setdefault(len(x), torch.empty(len(x), dtype=torch.long, device=x.device)).copy_(experts)

    @backend.kernel("grouped_linear", backward=False, composed=True, prepare=prepare)
    def grouped_linear(x, weight, group_sizes):
        if weight.shape[1] == 6:
            return marked(x, weight, group_sizes)
        return product(x, weight, experts_of(x, group_sizes))
"""


def marked(*lines):
    last = "return product(x, weight, experts_of(x, group_sizes))"
    return "\n    ".join(["def marked(x, weight, group_sizes):", *lines, last])


RIGHT = {"on_the_device": marked(), "prepared_in_place": marked("return product(x, weight, kept[len(x)])")}
# The source, the check that it fails, and phrases of the message.
FAULTS = {
    "frozen_lengths": (
        marked(
            "parts = zip(x.split(kept['lengths']), weight)",
            "return torch.cat([(matrix * rows[:, None]).sum(-1) for rows, matrix in parts])",
        ),
        "graph_safe",
        "replayed on the case's",
        "such as a length",
    ),
    "reading_lengths": (
        marked("x = x[: int(group_sizes.sum())]"),
        "graph_safe",
        "while it was captured",
        "not permitted when stream is capturing",
    ),
    "escaping_the_capture": (
        marked("with torch.emu.stream(torch.emu.default_stream()): x = x.clone()"),
        "graph_safe",
        "launches on other streams",
    ),
    "refusing_one_row": (
        marked(
            "y = product(x, weight, experts_of(x, group_sizes))",
            "if len(x) == 1: torch.emu.refuse_launch()",
            "return y",
        ),
        "batch_invariant",
        "was refused or failed",
    ),
    "computing_on_the_host": (
        marked("x = (x.cpu() * 1).to(x.device)"),
        "fallback",
        "took an operand to the CPU",
    ),
    "drifting": (
        marked("x = x * (1 + 2**-23 * (next(calls) == 8))"),
        "deterministic",
        "under load",
    ),
}


@pytest.fixture(scope="module")
def results(module_workspace):
    sources = RIGHT | {name: fault[0] for name, fault in FAULTS.items()}
    backends = {name: [KERNEL, each] for name, each in sources.items()}
    options = ("--no-fallback", "--promise", "deterministic,batch_invariant,graph_safe")
    return run_backends(module_workspace, [CASES], backends, *options)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_keeps_all_three(results, name):
    assert [list(each["promises"].values()) for each in results[name].values()] == [["kept"] * 3] * 3


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_own_case(results, name):
    assert_only(results[name], ["marked"], "failed", *FAULTS[name][1:])
