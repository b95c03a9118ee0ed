"""An output that a call has only if an option asks for it."""

import pytest

from kconform import Backend
from kconform.checks.examine import check_kernel
from kconform.contract import Data, Flag, Op, Size
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand
from kconform.verdict.oracle import LocalOracle


def doubled(x, with_sums=False):
    return (x * 2, x.detach().sum(-1)) if with_sums else x * 2


OP = Op(
    "doubled",
    shapes={"rows": Size(12), "width": Size(16)},
    params={"with_sums": Flag()},
    outputs=("y", "sums"),
    optional_outputs={"sums": "with_sums"},
    differentiable=("x",),
    opt_in=("with_sums",),
)
OP.inputs(lambda case: {"x": Data((case.rows, case.width)), "with_sums": case.with_sums})
OP.reference(doubled)


def verdict(function, with_sums, **entry):
    (case,) = expand(read_entry(OP, {"dtypes": "float32", "params": {"with_sums": with_sums}, **entry}))
    (backend := Backend("test")).kernel(OP.name)(function)
    result = check_kernel(backend.kernels[OP.name], LocalOracle(OP, case), case)
    return result["check"] or result["status"]


@pytest.mark.parametrize("with_sums", [False, True])
def test_a_kernel_gives_the_output_when_asked_and_only_then(with_sums):
    assert verdict(doubled, with_sums) == "passed"
    assert verdict(doubled, with_sums, after={"with_sums": not with_sums}) == "passed"
    assert verdict(lambda x, with_sums: doubled(x, not with_sums), with_sums) == "signature"


def test_its_values_are_judged():
    assert verdict(lambda x, with_sums: (x * 2, x.sum(-1) * 1.001), True) == "values"


def test_a_kernel_from_before_the_option_keeps_working():
    assert verdict(lambda x, **options: x * 2, False) == "passed"
    assert verdict(lambda x, **options: x * 2, True) == "unsupported"


def test_it_must_be_one_of_the_outputs():
    with pytest.raises(ValueError, match="'sums' is not among the outputs"):
        Op("doubled", shapes={}, optional_outputs={"sums": "with_sums"})
