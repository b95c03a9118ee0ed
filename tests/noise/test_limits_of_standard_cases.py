"""Where rounding can exceed a standard case's result, a case of the same sizes must still tell."""

import dataclasses

import pytest
import torch

from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from verdict.one_case import SUITES, check

ZEROS = {
    "paged_attention-extreme_positive-*": lambda q, **rest: torch.zeros_like(q),
    "scaled_linear-one_element-*": lambda out_dtype, **rest: torch.zeros(1, 1, dtype=out_dtype),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("ids", ZEROS)
def test_zeros_fail(ids, seed):
    cases = load_cases(SUITES, Selection(ids=[ids], ops=[ids.partition("-")[0]]))
    checks = [check(ZEROS[ids], dataclasses.replace(case, seed=seed))["check"] for case in cases]
    assert checks == ["values"] * 6
