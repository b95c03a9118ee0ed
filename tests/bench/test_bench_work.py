"""The bytes and FLOPs of the standard ops, and the values of their timed calls."""

import pytest
import torch

from kconform.bench.fresh_values import Draw, values_of, what_to_redraw
from kconform.bench.selection import cases_to_time
from kconform.bench.work import count_work
from kconform.raw import same_bits
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

SUITES = Suites()
HEADS = "heads: 4, kv_heads: 2, head_dim: 16"
# In float32: the op, its sizes and options, the FLOPs, and the elements that are read or written.
COUNTED_BY_HAND = [
    ("linear", "batch: 1, seq: 3, in_features: 8, out_features: 5", "", 2 * 3 * 8 * 5, 24 + 40 + 15),
    ("unary", "d0: 6, d1: 7", "fn: exp", 42, 2 * 42),
    ("attention", f"batch: 2, seq_q: 10, {HEADS}", "", 8 * 100 * 4 * 16, 2 * 10 * 16 * (4 + 2 + 2 + 4)),
    ("attention", f"batch: 2, seq_q: 10, {HEADS}", "causal: true", 8 * 55 * 4 * 16, 2 * 10 * 16 * 12),
    # One query sees itself and three earlier keys.
    ("attention", f"batch: 1, seq_q: 1, seq_k: 99, {HEADS}", "window_left: 3", 4 * 4 * 4 * 16, 128 + 4 * 64),
    # The pool has 5 pages of 16 keys, of which 40 are in use.
    ("paged_attention", f"batch: 1, seq: 40, {HEADS}", "", 4 * 40 * 4 * 16, 128 + 40 * 64 + 3 + 1),
    # Ids are int64, and so count twice.
    ("embedding", "d0: 3, vocab: 1000, hidden: 8", "", 0, 2 * 3 + 24 + 24),
    ("kv_cache_write", "tokens: 3, kv_heads: 2, head_dim: 16", "", 0, 4 * 96 + 2 * 3),
    (
        "grouped_linear",
        "tokens: 6, experts: 9, in_features: 8, out_features: 4",
        "groups: one",
        384,
        48 + 32 + 24,
    ),
]


@pytest.mark.parametrize(("op", "shapes", "params", "flops", "elements"), COUNTED_BY_HAND)
def test_only_the_work_that_is_needed_counts(tmp_path, op, shapes, params, flops, elements):
    file = tmp_path / "case.yaml"
    file.write_text(f"op: {op}\ncases: [{{dtypes: fp32, shapes: {{{shapes}}}, params: {{{params}}}}}]")
    (case,) = load_cases(SUITES, Selection([file]))
    assert count_work(LocalOracle(SUITES.op(op), case), case)["forward"] == {
        "bytes": 4 * elements,
        "flops": flops,
    }


def test_every_op_has_cases_whose_values_change_and_whose_work_does_not():
    cases = cases_to_time(SUITES, Selection(level="full"))[1]
    smallest = {case.op: case for case in reversed(cases)}
    assert sorted(smallest) == SUITES.op_names()
    for case in smallest.values():
        if (op := SUITES.op(case.op)).group_size(case.shapes):
            continue
        oracle = LocalOracle(op, case)
        assert count_work(oracle, case)["forward"]["bytes"], case.id
        streams, names = what_to_redraw(oracle, case)
        first, second = (values_of(oracle, Draw(case, streams, names, number), {})[0] for number in (1, 2))
        assert any(
            torch.is_tensor(each) and not same_bits(each, second[name]) for name, each in first.items()
        ), case.id
        assert op.stated_work(**oracle.arguments() | first) == op.stated_work(**oracle.arguments()), case.id
