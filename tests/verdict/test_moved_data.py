"""Results that are exact beside others that round, and operands with strides of 0."""

import pytest
import torch

from verdict.one_case import check, make_case

SHAPES = {"d0": 3, "d1": 9, "d2": 4, "count": 7}


def gather_case(dtype="float32", **fields):
    return make_case("gather", dtype, SHAPES, {"dim": 1}, **fields)


def gather(x, dim, index):
    return x.gather(dim, index)


def test_only_the_results_that_an_op_names_must_be_exact():
    assert check(gather, gather_case())["status"] == "passed"
    assert "must be exact" in check(lambda **given: gather(**given) * (1 + 2**-23), gather_case())["message"]

    def rounds_its_gradient(x, dim, index):
        (y := gather(x, dim, index)).register_hook(lambda upstream: upstream * (1 + 2**-23))
        return y

    assert check(rounds_its_gradient, gather_case())["status"] == "passed"


@pytest.mark.parametrize(
    ("layout", "strides"),
    [("expanded", (0, 4, 1)), ("expanded_last", (7, 1, 0)), ("expanded_all", (0, 0, 0))],
)
def test_an_expanded_operand_has_its_strides_and_the_values_that_go_with_them(layout, strides):
    seen = set()

    def kernel(x, dim, index):
        seen.add(index.stride())
        (y := torch.gather(x, dim, index)).register_hook(lambda upstream: seen.add(upstream.stride()))
        return y

    assert check(kernel, gather_case(layouts={"index": layout, "grad": layout}))["status"] == "passed"
    assert seen == {strides}


def test_cases_that_expand_other_axes_share_no_reference():
    layouts = ("contiguous", "expanded", "expanded_last", "expanded_all")
    assert len({gather_case(layouts={"index": layout}).inputs_key for layout in layouts}) == len(layouts)
