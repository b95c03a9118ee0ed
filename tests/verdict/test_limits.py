import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kconform.contract.case import Tolerance
from kconform.contract.distributions import DISTRIBUTIONS
from verdict.one_case import check, make_case, rms_norm, then

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
dtypes = st.sampled_from(["float32", "float16", "bfloat16"])


def norm_cases(least_width, **fields):
    sizes = {"batch": st.integers(1, 3), "seq": st.integers(1, 9), "hidden": st.integers(least_width, 200)}
    return st.builds(
        make_case, dtype=dtypes, shapes=st.fixed_dictionaries(sizes), seed=st.integers(0, 99), **fields
    )


@seeded
@given(norm_cases(1, values=st.sampled_from(DISTRIBUTIONS)), st.booleans())
def test_kernels_that_only_round_differently_pass(case, rounds_before_weight):
    def rounding_twice(x, weight, eps):
        return rms_norm(x, torch.ones_like(weight), eps) * weight

    result = check(rounding_twice if rounds_before_weight else rms_norm, case)
    assert result["status"] == "passed", result["message"]


@seeded
@given(norm_cases(8, backward=st.just(False)), st.integers(0, 10**6))
def test_any_one_element_that_is_far_off_fails(case, position):
    def spoil(y):
        y.view(-1)[position % y.numel()] += 16 * torch.finfo(y.dtype).eps * y.abs().max() + 1e-4
        return y

    result = check(then(spoil), case)
    assert (result["check"], result["outputs"][0]["bad"]) == ("values", 1)


def test_an_explicit_tolerance_replaces_the_limit_and_is_marked_where_it_mattered():
    loose, off = make_case(tolerance=Tolerance(0.1, 0.1)), then(lambda y: y * 1.01)
    assert check(off, loose)["lenient"]
    assert "lenient" not in check(rms_norm, loose)
    assert check(rms_norm, make_case(tolerance=Tolerance(0, 1e-12)))["check"] == "values"


def test_a_case_that_zeros_would_pass_is_weak():
    assert check(rms_norm, make_case(tolerance=Tolerance(100, 0)))["weak"]
    assert "weak" not in check(rms_norm)


def test_a_result_beyond_the_dtypes_range_is_the_cases_error():
    case = make_case(dtype="float16", values="zero_rows", params={"eps": 1e-12})
    result = check(rms_norm, case)
    assert result["status"] == "error" and "cannot hold" in result["message"]


@pytest.mark.parametrize(
    ("pick", "status"),
    [([0, 1], "passed"), ([7, 3], "passed"), ([2, 2], "failed"), ([0, 8], "failed"), ([0, -1], "failed")],
)
def test_tied_experts_may_be_chosen_freely_but_must_be_distinct_and_real(pick, status):
    def route(logits, k):
        weights, ids = logits.softmax(-1).topk(k)
        ids[1] = torch.tensor(pick)
        return weights.flip(1), ids.flip(1).int()

    case = make_case("moe_topk", shapes={"tokens": 3, "experts": 8, "k": 2}, values="flat_rows")
    assert check(route, case)["status"] == status


@pytest.mark.parametrize(
    ("rounding", "status"),
    [
        (torch.round, "passed"),
        (lambda x: (x - 0.5).ceil(), "passed"),
        (lambda x: (x + 0.49).floor(), "failed"),
    ],
)
def test_codes_are_exact_but_for_ties(rounding, status):
    def quantize(x, to):
        scale = x.float().abs().amax(-1).clamp_min(1e-9) / 127
        return rounding(x / scale[..., None]).to(to), scale

    case = make_case(
        "quantize", "bfloat16", {"batch": 4, "seq": 50, "hidden": 64}, {"to": "int8"}, values="zero_rows"
    )
    assert check(quantize, case)["status"] == status


def test_inputs_depend_on_neither_layout_nor_tolerance_nor_machine():
    def inputs_hash(**fields):
        return check(rms_norm, make_case(**fields))["inputs_hash"]

    assert (
        inputs_hash(layouts={"x": "transposed"}, tolerance=Tolerance(1, 1))
        == inputs_hash()
        != inputs_hash(seed=1)
    )
    pinned = [
        inputs_hash(),
        inputs_hash(dtype="bfloat16", values="outliers"),
        inputs_hash(dtype="float16", values="tiny"),
    ]
    assert pinned == ["849b2a4d9a95834d", "d02891a5b4e72d8d", "fd1a39072d2c9541"]
