"""What each op calls an entry of its batch is one: the reference gives it the same result in any batch."""

import pytest
import torch
from reference_calls import SUITES
from torch.testing import assert_close

from kconform.contract.inputs import CaseInputs
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.evaluation import Evaluation


@pytest.fixture(scope="module")
def smoke():
    return [case for case in load_cases(SUITES, Selection(level="smoke")) if case.dtype == "float32"]


def test_the_entries_of_a_batch_are_independent(smoke):
    ops = set()
    for case in smoke:
        op = SUITES.op(case.op)
        if (batch := op.batch_of(case.settings())) is None:
            continue
        arguments = CaseInputs(op, case).arguments
        picks = batch.ordered(torch.arange(batch.count(arguments)).flip(0)[:3])
        whole, part = (
            Evaluation(op, each, ()).outputs for each in (arguments, batch.arguments(arguments, picks))
        )
        expected = batch.taken(whole, picks, arguments)
        assert expected, case.id
        for name, each in expected.items():
            assert_close(part[name].double(), each.double(), equal_nan=True, msg=f"{case.id}: {name}")
        ops.add(op.name)
    assert len(ops) >= 50
