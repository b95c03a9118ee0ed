"""`kconform.check` and `assert_correct`, on functions that no other process could import."""

import os
import signal
import threading
import time

import pytest
import torch

import kconform


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight.float()).to(x.dtype)


def scaled_by(factor):
    lock = threading.Lock()

    def kernel(x, weight, eps):
        with lock:
            return rms_norm(x, weight * factor, eps)

    return kernel


@pytest.mark.parametrize("in_process", [False, True])
def test_a_closure_passes_if_right_and_fails_if_wrong(in_process):
    with torch.no_grad():
        right = kconform.check(scaled_by(1), "rms_norm", in_process=in_process)
        assert not torch.is_grad_enabled()
    assert (
        right.ok and right and {each["dtype"] for each in right.results} == {"float32", "float16", "bfloat16"}
    )
    assert any(output["name"] == "grad x" for each in right.results for output in each.get("outputs", ()))
    wrong = kconform.check(scaled_by(1.001), "rms_norm", dtypes=torch.float32, in_process=in_process)
    assert not wrong.ok and not wrong and {each["check"] for each in wrong.findings} == {"values"}
    table = wrong.to_pandas()
    assert set(table.dtype) == {"float32"} and table.ratio.max() > 100 and table.hidden.min() > 0


def test_the_failure_message_says_which_case_and_why():
    with pytest.raises(
        AssertionError, match=r"(?s)kernel as rms_norm on cpu.*rms_norm-\S+float32.*times the limit"
    ) as raised:
        kconform.assert_correct(scaled_by(2), "rms_norm")
    case = next(line for line in str(raised.value).splitlines() if line.startswith("rms_norm-"))
    assert [each["case"] for each in kconform.assert_correct(rms_norm, "rms_norm", case=case).results] == [
        case
    ]


def test_a_crash_or_a_hang_costs_one_case():
    def unruly(x, weight, eps):
        if x.dtype == torch.float16:
            os.kill(os.getpid(), signal.SIGSEGV)
        return rms_norm(x, weight, eps)

    outcome = kconform.check(unruly, "rms_norm", in_process=False)
    judged = {(each["dtype"], each["status"]) for each in outcome.results if each["status"] != "unsupported"}
    assert judged == {("float32", "passed"), ("float16", "crashed"), ("bfloat16", "passed")}
    case = outcome.results[0]["case"]
    hung = kconform.check(lambda **_: time.sleep(60), "rms_norm", case=case, timeout=0.3, in_process=False)
    assert [each["status"] for each in hung.results] == ["timeout"]


@pytest.mark.parametrize("in_process", [False, True])
def test_a_patched_torch_reaches_the_kernel_and_not_the_reference(monkeypatch, in_process):
    softmax = torch.softmax
    for owner in (torch, torch.Tensor):
        monkeypatch.setattr(owner, "softmax", lambda x, *more, **named: softmax(x, *more, **named) * 1.001)
    outcome = kconform.check(
        lambda x: torch.softmax(x, -1), "softmax", dtypes="fp32", seed=3, in_process=in_process
    )
    assert {each["check"] for each in outcome.findings} == {"values"}


def test_the_options_of_a_kernel_are_taken():
    def detached(x, weight, eps):
        return rms_norm(x, weight, eps).detach()

    assert "declare backward=False" in repr(kconform.check(detached, "rms_norm"))
    outcome = kconform.check(
        detached, "rms_norm", backward=False, promises=["deterministic"], calls="<b>norm"
    )
    assert outcome.ok and outcome.results[0]["promises"] == {"deterministic": "kept"}


def test_nothing_verified_is_not_ok():
    def declining(x, weight, eps):
        raise kconform.Unsupported("<b>never</b>")

    outcome = kconform.check(declining, "rms_norm")
    assert not outcome.ok and "nothing verified" in repr(outcome)
    assert "&lt;b&gt;never" in outcome._repr_html_()


def test_a_device_that_cannot_start_leaves_the_callers_variables_alone(monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    with pytest.raises(AssertionError, match="could not start"):
        kconform.assert_correct(rms_norm, "rms_norm", device="cuda:99")
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "1" and "TRITON_F32_DEFAULT" not in os.environ


@pytest.mark.parametrize(
    ("kernel", "op", "options", "words"),
    [
        (rms_norm, "rmsnorm", {}, "did you mean 'rms_norm'"),
        (lambda x, w: x, "rms_norm", {}, r"test_check.py:\d+: unknown rms_norm argument 'w'"),
        (rms_norm, "rms_norm", {"level": "quick"}, "unknown level"),
        (rms_norm, "rms_norm", {"dtypes": ["int8"]}, "no selected case has"),
        (lambda x: x, "all_reduce", {}, "across ranks"),
    ],
)
def test_bad_arguments_are_refused(kernel, op, options, words):
    with pytest.raises(ValueError, match=words):
        kconform.check(kernel, op, **options)
