"""The standard cases meet faults that need a size of 1 and several other features at once."""

import pytest
import torch

from kconform.selfcheck import Catalogue
from kconform.selfcheck.local_trials import LocalTrials
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

SUITES = Suites()


@pytest.fixture(scope="module")
def cases():
    return load_cases(SUITES, Selection(ops=["linear"]))


def linear(x, weight, bias=None):
    return torch.nn.functional.linear(
        x.double(), weight.double(), bias if bias is None else bias.double()
    ).to(x.dtype)


def fails(kernel, case):
    catalogue = Catalogue()
    catalogue.fault("linear", "planted", backward=False)(kernel)
    return LocalTrials(SUITES.op("linear"), other_rules=False).run(catalogue.kernels[0], case).failing


@pytest.mark.parametrize("power", range(5, 16))
def test_one_token_meets_each_band_in_16_bits_with_and_without_a_bias(cases, power):
    met = {
        case.params["bias"]
        for case in cases
        if case.shapes["batch"] == case.shapes["seq"] == 1
        if 2**power < case.shapes["in_features"] <= 2 ** (power + 1) and case.dtype != "float32"
    }
    assert met == {False, True}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_tuned_widths_meet_each_layout_in_16_bits(cases, dtype):
    tuned = [
        case
        for case in cases
        if case.dtype == dtype and case.shapes["in_features"] % 64 == case.shapes["out_features"] % 32 == 0
    ]
    met = {layout for case in tuned for layout in case.layouts.values()}
    assert met >= {"transposed", "stepped", "padded", "offset", "transposed_padded"}


def test_a_weight_of_one_row_is_also_a_column_of_a_wider_matrix(cases):
    def takes_a_column_as_dense(x, weight, bias=None):
        is_column = len(weight) == 1 == weight.stride(0)
        return linear(x, weight.as_strided(weight.shape, (1, 1)) if is_column else weight, bias)

    strided = [case for case in cases if case.shapes["out_features"] == 1 and "weight" in case.layouts]
    assert any(fails(takes_a_column_as_dense, case) for case in strided)


def test_sparse_values_show_one_lost_term_in_a_long_16_bit_sum(cases):
    (case,) = (
        case
        for case in cases
        if case.name == "exact_sums" and case.dtype == "bfloat16" and case.shapes["in_features"] > 30_000
    )
    assert not fails(linear, case)
    assert fails(lambda x, weight, bias=None: linear(x[..., :-1], weight[:, :-1]), case)
