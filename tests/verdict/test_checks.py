from types import SimpleNamespace

import psutil
import pytest
import torch

from kconform import Unsupported, assume
from kconform.contract.layouts import NAMED_LAYOUTS
from kconform.verdict.truncation import is_truncated
from verdict.one_case import NORM, check, make_case, rms_norm, then


def assert_fails(result, name, *phrases):
    assert (result["status"], result["check"]) == ("failed", name), result["message"]
    for phrase in phrases:
        assert phrase in result["message"]


def test_a_right_kernel_passes_with_figures_for_each_output_and_gradient():
    result = check(rms_norm)
    assert (result["status"], result["check"], result["repeat_identical"]) == ("passed", None, True)
    assert [each["name"] for each in result["outputs"]] == ["y", "grad x", "grad weight"]
    assert all(0 < each["ratio"] < 1 and 0 < each["diff1"] < 1e-6 for each in result["outputs"])


def test_vendor_figures_of_a_known_error():
    (figures,) = check(then(lambda y: y * 1.01), make_case(backward=False))["outputs"]
    assert [figures[name] for name in ("diff1", "diff2", "mare", "mere")] == pytest.approx(
        [0.01] * 4, rel=1e-3
    )


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda y: None, "got NoneType"),
        (lambda y: (y, y), "expected one tensor"),
        (lambda y: y[0], "expected shape [2, 5, 64]"),
        (lambda y: y.double(), "expected dtype torch.float32"),
        (lambda y: y.to("meta"), "expected on cpu"),
    ],
)
def test_signature(change, phrase):
    assert_fails(check(then(change)), "signature", phrase)


@pytest.mark.parametrize("error", [0.001, float("nan"), float("inf")])
def test_one_wrong_element_is_found_and_placed(error):
    spike = torch.zeros(2, 5, 64)
    spike[1, 3, 17] = error
    assert_fails(check(then(lambda y: y + spike)), "values", "y: 1 of 640", "at [1, 3, 17] got", "expected")


def test_a_small_error_everywhere_fails_on_its_rms():
    def slightly_large(x, weight, eps):
        return (rms_norm(x.float(), weight, eps) * 1.0018).to(x.dtype)

    assert_fails(check(slightly_large, make_case(dtype="float16")), "values", "a small error throughout")


def test_truncation_is_told_from_rounding():
    def truncating(x, weight, eps):
        return (rms_norm(x.float(), weight, eps).view(torch.int32) & -65536).view(torch.float32).to(x.dtype)

    assert_fails(check(truncating, make_case(dtype="bfloat16", backward=False)), "values", "toward zero")


def test_one_rounded_factor_is_not_taken_for_truncation():
    expected = torch.randn(4000, generator=torch.Generator().manual_seed(0)).half().float()
    assert not is_truncated(expected, expected * 1.00047, torch.float16)
    for count in range(2, 40):
        share = torch.tensor(1 / count).half().float()
        assert not is_truncated(expected * share, expected / count, torch.float16), count


def test_wrong_and_missing_gradients():
    assert_fails(check(then(lambda y: y + 0.01 * (y - y.detach()))), "gradients", "grad x")
    assert_fails(
        check(lambda x, weight, eps: rms_norm(x, weight.detach(), eps)), "gradients", "grad weight: no"
    )
    result = check(then(torch.detach), backward=False)
    assert (result["status"], result["forward_only"]) == ("passed", True)


def test_an_overwritten_input_must_be_declared():
    def in_place(x, weight, eps):
        return x.copy_(rms_norm(x.clone(), weight, eps))

    assert_fails(check(in_place), "intact", "x was overwritten")
    assert check(in_place, overwrites=["x"])["status"] == "passed"
    assert check(in_place, make_case(layouts={"x": "expanded"}), overwrites=["x"])["status"] == "passed"


def test_an_overwritten_upstream_gradient_must_be_declared():
    def spoil(upstream):
        kept = upstream.clone()
        upstream.zero_()
        return kept

    def kernel(x, weight, eps):
        (y := rms_norm(x, weight, eps)).register_hook(spoil)
        return y

    assert_fails(check(kernel), "intact", "the upstream gradient of y")
    assert check(kernel, overwrites=["grad"])["status"] == "passed"


@pytest.mark.parametrize(
    ("layout", "position", "where"),
    [("contiguous", 64, "past its end"), ("contiguous", -1, "before its start"), ("stepped", 1, "in a gap")],
)
def test_a_write_outside_an_operand(layout, position, where):
    def kernel(x, weight, eps):
        weight.data.as_strided([1], [1], weight.storage_offset() + position).fill_(float("nan"))
        return rms_norm(x, weight, eps)

    assert_fails(check(kernel, make_case(layouts={"weight": layout})), "bounds", "outside weight", where)


def test_a_second_call_must_pass_but_need_not_be_identical():
    def drifting(step):
        factors = iter([1, 1 + step])
        return then(lambda y: y * next(factors))

    assert_fails(check(drifting(0.01)), "repeat", "a second one failed values")
    result = check(drifting(2**-23))
    assert (result["status"], result["repeat_identical"]) == ("passed", False)


def test_an_unwritten_element_cannot_pass_for_a_zero():
    def skips_zero_rows(x, weight, eps):
        y, rows = torch.empty_like(x), x.any(-1)
        y[rows] = rms_norm(x[rows], weight, eps)
        return y

    assert_fails(check(skips_zero_rows, make_case(values="zero_rows", backward=False)), "values", "got nan")


def test_other_calls_show_a_stale_option_and_a_reused_buffer():
    first_eps, buffer = {}, torch.empty(2, 5, 64)

    def stale(x, weight, eps):
        return rms_norm(x, weight, first_eps.setdefault(x.shape, eps))

    assert_fails(check(stale, make_case(after={"eps": 0.1})), "values", "other inputs")
    assert check(then(buffer.copy_), make_case(backward=False))["status"] == "passed"
    assert_fails(check(then(buffer.copy_), make_case(backward=False, after={})), "values")


@pytest.mark.parametrize(("checks_version", "status"), [(False, "failed"), (True, "passed")])
def test_a_copy_kept_on_the_weight_must_follow_its_updates(checks_version, status):
    def packing(x, weight, eps):
        key = f"packed {weight._version if checks_version else ''}"
        return rms_norm(x, vars(weight).setdefault(key, weight.clone()), eps)

    assert check(packing, make_case(backward=False, after={}))["status"] == status


def test_a_kernel_may_reshape_its_view_of_an_operand():
    def flattening(x, weight, eps):
        return rms_norm(x.unsqueeze_(0), weight, eps)[0]

    assert check(flattening, make_case(backward=False))["status"] == "passed"


def test_strides_kept_from_an_earlier_call_are_found():
    first_strides = {}

    def stale(x, weight, eps):
        return rms_norm(x.as_strided(x.shape, first_strides.setdefault(x.shape, x.stride())), weight, eps)

    alone = {"backward": False, "layouts": {"x": "padded"}}
    assert check(stale, make_case(**alone))["status"] == "passed"
    first_strides.clear()
    assert_fails(check(stale, make_case(after={}, **alone)), "values")


def test_an_axis_of_size_1_can_have_stride_0():
    def kernel(x, weight, eps):
        assert x.stride() == (0, 8, 1) and x.is_contiguous()
        return rms_norm(x, weight, eps)

    case = make_case(shapes={"batch": 1, "seq": 3, "hidden": 8}, layouts={"x": "unit_strides_0"})
    assert check(kernel, case)["status"] == "passed"


@pytest.mark.parametrize(
    "layout", [each for each in NAMED_LAYOUTS[1:] if each not in ("far", "unit_strides_0")]
)
def test_a_layout_reaches_the_kernel_and_the_backward(layout):
    seen = []

    def kernel(x, weight, eps):
        (y := rms_norm(x, weight, eps)).register_hook(seen.append)
        seen.append(x)
        return y

    assert check(kernel, make_case(layouts={"x": layout, "grad": layout}))["status"] == "passed"
    assert len(seen) == 4
    assert all(each.data_ptr() % 16 if layout == "offset" else not each.is_contiguous() for each in seen)


def test_one_wrong_copy_among_many_is_named():
    def wraps_round(x, weight, eps):
        return rms_norm(x[torch.arange(len(x)) % 95], weight, eps)

    case = make_case(copies=50)
    assert check(rms_norm, case)["status"] == "passed"
    assert_fails(check(wraps_round, case), "values", "of 50")


def test_what_is_unsupported_says_why():
    def refuses(x, weight, eps):
        raise Unsupported("too odd")

    biased = make_case(
        "linear", shapes={"batch": 1, "seq": 2, "in_features": 3, "out_features": 4}, params={"bias": True}
    )
    results = {
        "too odd": check(refuses),
        "not float32": check(rms_norm, dtypes=["half"]),
        "does not take bias": check(lambda x, weight: x @ weight.T, biased),
        "too large for the host": check(rms_norm, make_case(shapes={**NORM, "seq": 1 << 28})),
    }
    for phrase, result in results.items():
        assert result["status"] == "unsupported" and phrase in result["message"]


def test_copies_whose_result_outgrows_the_host_are_refused_before_the_call():
    case = make_case(
        "embedding", shapes={"d0": 2, "vocab": 2, "hidden": 1 << 16}, copies=1 << 23, backward=False
    )
    result = check(lambda **arguments: pytest.fail("it was called"), case)
    assert result["status"] == "unsupported" and "it needs about 8," in result["message"]


def test_a_large_case_whose_kernel_outgrows_the_host_is_unsupported(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 << 20))

    def widening(x, weight, eps):
        torch.empty(600 << 20, dtype=torch.uint8)
        return rms_norm(x, weight, eps)

    def greedy(x, weight, eps):
        return torch.empty(1 << 60, dtype=torch.uint8)

    large = make_case(copies=7000, backward=False)
    result = check(widening, large)
    assert result["status"] == "unsupported" and "too large for the host: it ran out" in result["message"]
    assert check(rms_norm, large)["status"] == check(widening)["status"] == "passed"
    assert_fails(check(greedy), "raised", "can't allocate memory")


def test_an_exception_is_a_failure_that_repeats_the_adapters_assumptions():
    def kernel(x, weight, eps):
        assume("eps comes last")
        raise SystemExit("no")

    assert_fails(check(kernel), "raised", "SystemExit: no", "eps comes last")
