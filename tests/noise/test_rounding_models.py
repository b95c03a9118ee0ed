"""Every standard op, on a spread of its cases: its rounding model, and the rules that its noisy runs need."""

from functools import cache

import pytest
import torch
from torch.testing import assert_close

from kconform.contract.inputs import CaseInputs
from kconform.contract.share import share_of
from kconform.noise import Disturbance
from kconform.suite.discovery import Suites, standard_root
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.evaluation import Evaluation
from kconform.verdict.truth import compute_truth

SUITES = Suites()
OPS = [SUITES.op(name) for name in SUITES.op_names()]
LARGEST = 60_000


@cache
def spread_of_cases(op):
    """Small cases that have, among them, every option's value, value distribution and size of 0 or 1."""
    chosen, seen = [], set()
    for case in load_cases(SUITES, Selection([standard_root() / "cases"], ops=[op.name])):
        edges = {(name, size) for name, size in case.shapes.items() if size < 2}
        traits = {*case.params.items(), *edges, case.values, case.name, case.dtype}
        if traits - seen and (inputs := CaseInputs(*share_of(op, case, 0))).footprint <= LARGEST:
            seen |= traits
            chosen.append((case.id, inputs, *compute_truth(inputs, inputs.arguments)))
    assert len(chosen) >= 3
    return chosen


def results(inputs, upstream, disturbance=None):
    evaluation = Evaluation(inputs.op, inputs.arguments, inputs.differentiated, torch.float64, disturbance)
    return evaluation.results(upstream)


@pytest.mark.parametrize("op", [op for op in OPS if op.rounding_model], ids=lambda op: op.name)
def test_with_the_noise_off_a_rounding_model_equals_its_reference(op):
    for case, inputs, _, upstream in spread_of_cases(op):
        expected = results(inputs, upstream)
        modelled = results(inputs, upstream, Disturbance(inputs.float_dtype, 0, amplitude=0.0))
        # Where terms cancel, float64's own rounding follows the largest result and not each element.
        sizes = (each.abs().nan_to_num(posinf=0) for each in expected.values() if each.numel())
        atol = 1e-11 * max((float(each.max()) for each in sizes), default=0) + 1e-12
        assert_close(modelled, expected, rtol=1e-9, atol=atol, equal_nan=True, msg=f"{case}: {{}}".format)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_the_noise_has_a_rule_for_every_step(op):
    for case, inputs, _, upstream in spread_of_cases(op):
        disturbance = Disturbance(inputs.float_dtype, 0)
        results(inputs, upstream, disturbance)
        # A random op's own draws are never compared with a kernel's.
        own_draws = {"aten::rand"} if op.own_judge and op.own_judge.draws else set()
        assert disturbance.unmodelled <= own_draws, case


def test_a_model_cannot_replace_a_helper_that_the_reference_does_not_call():
    substitution = SUITES.import_module(standard_root() / "references" / "rounding" / "substitution.py")
    with pytest.raises(ValueError, match="ffn calls no helper named activated"):
        substitution.with_steps(SUITES.op("ffn").compute, activated=torch.relu)
