"""What an op's contract can say, each on a small op of its own."""

import math

import pytest
import torch

from kconform import Backend
from kconform.checks.examine import check_kernel
from kconform.contract import (
    Built,
    Data,
    Flag,
    GradientInto,
    Normal,
    Op,
    Real,
    Size,
    e2m1_values,
    implausible_counts,
    in_noisy_run,
    pack_4bit,
    packed_4bit,
    unpack_4bit,
)
from kconform.errors import InputError
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand
from kconform.verdict.oracle import LocalOracle

SHAPES = {"rows": Size(12), "width": Size(16)}


def make_op(inputs, reference, **declared):
    op = Op("trial", shapes=SHAPES, **declared)
    op.inputs(inputs)
    op.reference(reference)
    return op


def cases_of(op, **entry):
    return expand(read_entry(op, entry))


def check(op, function, dtypes="float32", **entry):
    (case,) = cases_of(op, dtypes=dtypes, **entry)
    (backend := Backend("test")).kernel(op.name)(function)
    return check_kernel(backend.kernels[op.name], LocalOracle(op, case), case)


def verdict(op, function, **entry):
    """The check that failed, or else the status."""
    result = check(op, function, **entry)
    return result["check"] or result["status"]


def one_operand(case):
    return {"x": Data((case.rows, case.width))}


INTEGERS = ["int64", "int32", "int8", "uint8", "bool"]
ROW_MAX = make_op(one_operand, lambda x: x.amax(-1), dtypes=["float32", *INTEGERS], differentiable=["x"])


@pytest.mark.parametrize("values", ["normal", "huge", "negative"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_cases_are_exact_and_have_no_backward(dtype, values):
    seen = []
    assert verdict(ROW_MAX, lambda x: seen.append(x) or x.amax(-1), dtypes=dtype, values=values) == "passed"
    assert seen[0].dtype == getattr(torch, dtype)
    assert verdict(ROW_MAX, lambda x: x.amax(-1).double(), dtypes=dtype, values=values) == "signature"
    if values == "normal":
        assert verdict(ROW_MAX, lambda x: x.amin(-1), dtypes=dtype) == "values"


def test_a_large_integer_that_is_off_by_one_fails_and_is_shown_whole():
    result = check(ROW_MAX, lambda x: x.amax(-1) + 1, "int64", values="huge")
    worst = result["outputs"][0]["worst"][0]
    assert int(worst["got"]) - 1 == int(worst["expected"]) > 2**59
    assert f"got {worst['got']}, expected {worst['expected']}" in result["message"]
    assert verdict(ROW_MAX, lambda x: x.amax(-1).double().long(), dtypes="int64", values="huge") == "values"


def test_only_ids_may_come_in_another_integer_dtype():
    argmax = make_op(one_operand, lambda x: x.argmax(-1), dtypes=INTEGERS, ids=["y"])
    assert verdict(argmax, lambda x: x.argmax(-1).int(), dtypes="int64") == "passed"
    assert verdict(ROW_MAX, lambda x: x.amax(-1).int(), dtypes="int64") == "signature"


def test_a_float_result_of_an_integer_case_is_float32():
    mean = make_op(one_operand, lambda x: x.double().mean(-1), dtypes=["int8"])
    assert verdict(mean, lambda x: x.float().sum(-1) * (1 / 16), dtypes="int8") == "passed"
    assert verdict(mean, lambda x: x.float().mean(-1) * 1.0001, dtypes="int8") == "values"


def test_a_dtype_that_the_op_lacks_is_refused():
    with pytest.raises(InputError, match=r"'int8'.*trial has no such cases"):
        cases_of(make_op(one_operand, lambda x: x), dtypes="int8")


def test_packed_codes_have_the_even_index_in_the_low_half():
    assert pack_4bit(torch.tensor([1, 15, 9, 0])).tolist() == [0xF1, 0x09]
    assert e2m1_values(unpack_4bit(torch.tensor([0xF1, 0x29], dtype=torch.uint8))).tolist() == [
        0.5,
        -6,
        -0.5,
        1,
    ]

    def inputs(case):
        return {"x": Data((case.rows, case.width)), "weight": packed_4bit((8, case.width))}

    def product(x, weight):
        return x @ e2m1_values(unpack_4bit(weight), x.dtype).T

    op = make_op(inputs, product)
    assert verdict(op, product, layouts={"weight": "padded"}) == "passed"
    assert verdict(op, lambda x, weight: product(x, weight // 16 + weight % 16 * 16)) == "values"


def _log_sum(x, seen):
    return x.where(seen, -math.inf).logsumexp(-1)


def _with_empty_rows(case):
    # Most of each row of the result is infinite, which must not widen the limits of the rest.
    shape = (case.rows, 5, case.width)
    seen = Built(shape, lambda stream: (torch.arange(5) == 0)[:, None].expand(shape), dtype=torch.bool)
    return {"x": Data(shape), "seen": seen}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda y: y, "passed"),
        (lambda y: y * 1.001, "values"),
        (lambda y: y.clamp_min(-1e30), "values"),
        (lambda y: y.abs(), "values"),
        (lambda y: y.where(y.isfinite(), math.nan), "values"),
    ],
)
def test_an_infinite_result_must_be_that_infinity(change, expected):
    op = make_op(_with_empty_rows, _log_sum, nonfinite=["y"])
    assert verdict(op, lambda x, seen: change(_log_sum(x, seen))) == expected


def test_an_infinity_that_the_op_does_not_declare_is_an_error():
    assert verdict(make_op(_with_empty_rows, _log_sum), _log_sum) == "error"


def test_a_declared_result_overflows_as_its_dtype_does():
    op = make_op(one_operand, lambda x: x.exp(), nonfinite=["y"])
    assert verdict(op, lambda x: x.exp(), dtypes="float16", values="large") == "passed"
    assert verdict(op, lambda x: x.exp().clamp_max(65504), dtypes="float16", values="large") == "values"


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (lambda state: state * 2, "passed"),
        (lambda state: state.mul_(2), "passed"),
        (lambda state: state.mul_(2).clone(), "passed"),
        (lambda state: (state * 2, state.zero_())[0], "intact"),
        (lambda state: (state * 2, state[0].mul_(2))[0], "intact"),
    ],
)
def test_an_updated_operand_ends_equal_to_its_result_or_untouched(kernel, expected):
    def inputs(case):
        return {"state": Data((case.rows, case.width))}

    op = make_op(inputs, lambda state: state * 2, outputs=["state"], updates=["state"])
    assert verdict(op, kernel) == expected


def _padded_op():
    def inputs(case):
        real = torch.arange(case.rows) % 4 == 0
        x = Data((case.rows, case.width), edit=lambda values, stream: values.where(real[:, None], math.nan))
        return {
            "x": x,
            "weight": Normal((case.width,)),
            "real": Built(real.shape, lambda _: real, dtype=torch.bool),
        }

    op = make_op(inputs, _scaled_rows, differentiable=["x", "weight"])
    op.judged(lambda x, weight, real: dict.fromkeys(["y", "grad x"], real[:, None]))
    return op


def _scaled_rows(x, weight, real):
    return x.where(real[:, None], 0) * weight


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (_scaled_rows, "passed"),
        (lambda x, weight, real: _scaled_rows(x, weight, real).where(real[:, None], x), "passed"),
        (lambda x, weight, real: _scaled_rows(x, weight, real) + 0 * x.roll(1, 0), "values"),
        (lambda x, weight, real: x * weight, "gradients"),
    ],
)
def test_padding_rows_are_not_judged_and_must_reach_no_other(kernel, expected):
    assert verdict(_padded_op(), kernel) == expected


def test_padding_rows_do_not_dilute_a_small_error_in_the_rest():
    def slightly_large(x, weight, real):
        return (_scaled_rows(x.float(), weight, real) * 1.0015).half()

    result = check(_padded_op(), slightly_large, "float16", shapes={"width": 512}, backward=False)
    assert "a small error throughout" in result["message"]


def test_a_gradient_can_enter_an_output_in_separate_cases_only():
    def running_sum(x):
        return x.cumsum(0), x.sum(0)

    def total_detached(x):
        return x.cumsum(0), x.sum(0).detach()

    params = {"total_grad": GradientInto("total")}
    op = make_op(one_operand, running_sum, outputs=["y", "total"], differentiable=["x"], params=params)
    assert verdict(op, running_sum) == verdict(op, total_detached) == "passed"
    assert verdict(op, running_sum, params={"total_grad": True}) == "passed"
    assert verdict(op, total_detached, params={"total_grad": True}) == "gradients"


def _tied(case):
    return {"x": Data((case.rows, case.width), edit=lambda values, stream: values.round().clamp(-1, 1))}


def _last_argmax(x):
    return x.shape[1] - 1 - x.flip(1).argmax(1)


def _is_a_maximum(outputs, x):
    ids = outputs["ids"].long()
    if not ((ids >= 0) & (ids < x.shape[1])).all():
        return "ids: out of range"
    return None if (x.gather(1, ids[:, None])[:, 0] == x.amax(1)).all() else "ids: not a largest entry"


def test_a_judge_can_accept_any_of_several_ties():
    op = make_op(_tied, lambda x: x.argmax(1), outputs=["ids"])
    assert verdict(op, _last_argmax) == "values"
    op.judge(instead_of=["ids"])(_is_a_maximum)
    assert verdict(op, _last_argmax) == "passed"
    assert check(op, lambda x: x.argmin(1))["message"] == "ids: not a largest entry"


def _weighted_choice(x, chosen=None):
    ids = x.argmax(1) if chosen is None else chosen
    return x.gather(1, ids[:, None])[:, 0].exp() * (ids + 1), ids


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (lambda x: _weighted_choice(x, _last_argmax(x)), "passed"),
        (lambda x: (_weighted_choice(x)[0], _last_argmax(x)), "values"),
        (lambda x: (_weighted_choice(x)[0], _last_argmax(x) + 99), "values"),
        (lambda x: _weighted_choice(x + 0.01 * (x - x.detach()), _last_argmax(x)), "gradients"),
    ],
)
def test_what_follows_from_a_choice_is_judged_given_the_kernels_own(kernel, expected):
    op = make_op(_tied, _weighted_choice, outputs=["y", "ids"], differentiable=["x"])
    op.judge()(_is_a_maximum)
    op.choice(lambda outputs, x: outputs["ids"].long())
    assert op.arguments == ("x",)
    assert verdict(op, kernel) == expected


def test_a_choice_of_none_is_the_references_own():
    def scaled(x, chosen=None):
        return x * (2 if chosen is None else chosen)

    op = make_op(one_operand, scaled)
    op.choice(lambda outputs, x: None)
    assert verdict(op, lambda x: x * 2) == verdict(make_op(one_operand, lambda x: x * 2), lambda x: x * 2)
    assert verdict(op, lambda x: x * 3) != verdict(op, lambda x: x * 2)


def _coin(shape, seed, chance=0.25):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < chance


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, seed: _coin(x.shape, seed), ""),
        (lambda x, seed: _coin(x.shape, seed, 0.28), "the rate is off"),
        (lambda x, seed: _coin(x.shape, 7), "seeds are not independent"),
        (lambda x, seed: torch.rand(x.shape) < 0.25, "the same seed gave another result"),
    ],
)
def test_a_random_op_is_judged_by_statistics_over_seeds(kernel, message):
    def inputs(case):
        return one_operand(case) | {"seed": int(case.stream("seed").integers(2**31, ()))}

    op = make_op(inputs, lambda x, seed: x > 0)

    @op.judge(instead_of=["y"], draws=8)
    def is_fair(outputs, x, seed):
        heads = outputs["y"]
        if implausible_counts(heads.sum(), heads.numel(), 0.25):
            return "the rate is off"
        both = heads[::2] & heads[1::2]
        return "seeds are not independent" if implausible_counts(both.sum(), both.numel(), 1 / 16) else None

    result = check(op, kernel, shapes={"rows": 64, "width": 64})
    assert result["status"] == ("failed" if message else "passed") and message in result["message"]


@pytest.mark.parametrize(("trials", "chance"), [(40, 0.5), (300, 0.01), (300, 1e-9), (20, 0.0), (20, 1.0)])
def test_the_statistical_test_keeps_its_false_alarm_rate(trials, chance):
    flagged = [
        count for count in range(trials + 1) if implausible_counts(torch.tensor(count), trials, chance)
    ]
    exact = sum(math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in flagged)
    assert flagged and exact <= 1e-10


def test_a_gradient_that_is_zero_by_structure_may_be_a_rounded_difference():
    def inputs(case):
        return {"x": Data((case.rows, case.width)), "g": Normal((case.rows, 1))}

    def decays_nothing(x, g):
        return x + g.exp() * torch.zeros_like(x)

    def leaving(residue):
        return lambda x, g: x + (g - g.detach()) * residue

    op = make_op(inputs, decays_nothing, differentiable=["x", "g"])
    assert verdict(op, leaving(1e-7)) == "gradients"
    op.cancellation(lambda results, x, g: {"grad g": (results["grad x"] * x).norm(dim=-1, keepdim=True)})
    assert verdict(op, leaving(1e-7)) == "passed"
    assert verdict(op, leaving(1e-5)) == "gradients"


def _with_option(**more):
    def inputs(case):
        return one_operand(case) | {"negate": case.negate} | ({"gain": case.gain or 1.0} if more else {})

    def reference(x, negate=False, gain=1.0):
        return -x * gain if negate else x * gain

    params = more | {"negate": Flag()}
    return make_op(inputs, reference if more else lambda x, negate=False: x, params=params, opt_in=list(more))


def test_an_added_option_reaches_only_kernels_that_name_it():
    def released(x, **options):
        assert options.keys() == {"negate"}
        return x.clone()

    op = _with_option(gain=Real())
    assert verdict(op, released) == "passed"
    assert check(op, released, params={"gain": 2})["message"] == "the kernel does not take gain"
    assert verdict(op, lambda x, gain, **options: x * gain, params={"gain": 2}) == "passed"


def test_an_added_option_leaves_the_older_cases_and_their_inputs_alone():
    def made(op):
        cases = cases_of(op, sweep=["odd", "values"], params={"negate": [False, True]})
        return [(case.id, LocalOracle(op, case).expectation().inputs_hash) for case in cases]

    assert made(_with_option(gain=Real())) == made(_with_option())
    with pytest.raises(ValueError, match="gain must be off by default"):
        _with_option(gain=Real(1.0))


@pytest.mark.parametrize(
    "factor",
    [lambda x: 1.03 if in_noisy_run() else 1, lambda x: 1.03 if x.dtype == torch.float32 else 1],
    ids=["under_noise", "in_float32"],
)
def test_a_noisy_run_that_computes_something_else_is_an_error(factor):
    result = check(make_op(one_operand, lambda x: x.exp() * factor(x)), lambda x: x.exp() * 1.06)
    assert result["status"] == "error" and "implausibly far" in result["message"]
    assert "3.00%" in result["message"]


@torch.library.custom_op("kconform_test::halved", mutates_args=())
def _halved(x: torch.Tensor) -> torch.Tensor:
    return x / 2


def test_an_op_with_no_noise_rule_is_a_warning_or_in_a_standard_reference_an_error():
    op = make_op(one_operand, lambda x: _halved(x))
    result = check(op, lambda x: x * 0.501)
    assert result["check"] == "values" and "no rule for" in result["warnings"][0]
    op.is_standard = True
    result = check(op, lambda x: x * 0.501)
    assert result["status"] == "error" and "halved" in result["message"]


def test_padding_rows_pass_in_every_layout():
    op = _padded_op()
    (backend := Backend("test")).kernel(op.name)(_scaled_rows)
    cases = cases_of(op, dtypes="float32", layouts={"grad": "all"})
    assert {
        check_kernel(backend.kernels[op.name], LocalOracle(op, case), case)["status"] for case in cases
    } == {"passed"}


def test_no_trials_are_not_implausible():
    assert not implausible_counts(torch.tensor(0), 0, 0.5)


def test_a_complex_result_is_judged_in_both_parts():
    def paired(x):
        return torch.complex(x, -x)

    op = make_op(one_operand, paired, output_dtypes=lambda case: {"y": torch.complex64})
    assert verdict(op, paired) == "passed"
    assert verdict(op, lambda x: torch.complex(x, x)) == "values"
