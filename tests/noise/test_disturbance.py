"""How the noise treats the forms of an op, and ops that it does not know."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from kconform.noise import Disturbance, gradient_error, in_float32, rounding_error
from noise.fused.references._functions import FUNCTIONS


def ramp(*shape):
    return torch.linspace(-1, 2, torch.Size(shape).numel(), dtype=torch.float64).view(shape)


def noisy(function, *arguments, dtype=torch.bfloat16, amplitude=1.0):
    """The function's result, and the ops in it that have no rule."""
    disturbance = Disturbance(dtype, 3, amplitude)
    with disturbance.running():
        return function(*arguments), disturbance.unmodelled


def with_gradients(function):
    def run(*operands):
        leaves = [each.detach().requires_grad_() for each in operands]
        y = function(*leaves)
        return y, *torch.autograd.grad(y, leaves, y.detach(), materialize_grads=True)

    return run


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_equal_values_can_share_their_errors_while_others_do_not(dtype):
    x = ramp(4000).exp().repeat(2, 1).T
    with Disturbance(dtype, 3, sharing="equal").running():
        y, of_zeros = x * 3, rounding_error(torch.ones_like(x))
    assert torch.equal(y[:, 0], y[:, 1])
    errors = y[:, 0] / (x[:, 0] * 3) - 1
    assert errors.mean().abs() < 4 * errors.std() / len(errors) ** 0.5
    assert not torch.equal(of_zeros[:, 0], of_zeros[:, 1])


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_fused_functions_are_modelled_and_undisturbed_at_amplitude_zero(fn):
    run, operands = with_gradients(FUNCTIONS[fn]), (ramp(2, 4, 7).sin(), ramp(4, 4, 3), ramp(4))
    results, unmodelled = noisy(run, *operands, amplitude=0.0)
    assert not unmodelled
    assert_close(results, run(*operands), rtol=0, atol=0)


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_noise_moves_fused_functions_by_rounding_errors_only(fn):
    run, operands = with_gradients(FUNCTIONS[fn]), (ramp(2, 4, 7).sin(), ramp(4, 4, 3), ramp(4))
    results, exact = noisy(run, *operands, dtype=torch.float32)[0], run(*operands)
    assert not torch.equal(results[0], exact[0])
    assert_close(results, exact, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "arguments"), [("mul", (0.3,)), ("sin", ()), ("cumsum", (1,)), ("pow", (7,)), ("logit", (0.1,))]
)
def test_in_place_and_out_variants_get_the_noise_of_the_plain_op(name, arguments):
    x = ramp(3, 5)
    plain, _ = noisy(getattr(torch, name), x, *arguments, dtype=torch.float32)
    changed, out = x.clone(), x.new_empty(0)
    noisy(getattr(changed, f"{name}_"), *arguments, dtype=torch.float32)
    noisy(lambda: getattr(torch, name)(x, *arguments, out=out), dtype=torch.float32)
    assert not torch.equal(plain, getattr(torch, name)(x, *arguments))
    assert_close((changed, out), (plain, plain), rtol=0, atol=0)


def test_each_result_of_a_tuple_is_disturbed_unless_it_is_only_selected():
    x = ramp(3, 5)
    for got, exact in zip(noisy(torch.var_mean, x, 0)[0], torch.var_mean(x, 0), strict=True):
        assert (got != exact).all()
        assert_close(got, exact, rtol=2**-7, atol=1e-5)
    assert_close(noisy(torch.aminmax, x)[0], torch.aminmax(x), rtol=0, atol=0)


def test_the_statistics_that_a_norm_saves_stay_in_float32():
    arguments = (ramp(3, 5) + 9, [5], None, None, 1e-5)
    results, _ = noisy(torch.native_layer_norm, *arguments)
    assert_close(results[1:], torch.native_layer_norm(*arguments)[1:], rtol=1e-5, atol=0)


def test_an_op_with_no_rule_and_no_decomposition_is_named_and_rounded_once():
    matrix = ramp(3, 3) + torch.eye(3)
    inverse, unmodelled = noisy(torch.linalg.inv, matrix)
    assert unmodelled == {"aten::linalg_inv_ex"}
    assert (inverse != matrix.inverse()).all()
    assert_close(inverse, matrix.inverse(), rtol=2**-8, atol=0)


def test_a_private_reference_keeps_the_noise_of_the_first_release():
    def reference(x):
        with in_float32():
            inverse = (x.square().mean(-1, keepdim=True) + 0.1).rsqrt()
        y = F.silu(gradient_error(x) * inverse + rounding_error(x)) @ x.T
        return y.softmax(-1)[0] * y[1].exp()

    def gradient(x):
        return torch.autograd.grad(reference(x).sum(), x)[0]

    # Recorded with that release. The noise is near 1%, so any other draw would show.
    recorded = [1.99102588, 5.17054333, 8.86700144, 0.51657618, 4.84474432, 11.99462952]
    assert noisy(gradient, ramp(2, 3).requires_grad_())[0].flatten().tolist() == pytest.approx(
        recorded, rel=1e-6
    )
