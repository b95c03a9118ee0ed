"""The gated delta rule's references, against transformers' code and a worked example."""

import inspect
import math
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from reference_calls import SUITES
from torch.testing import assert_close

HEADS, KEY_HEADS, KEY_DIM, VALUE_DIM = 6, 2, 5, 3
# transformers computes in float32, and has no other scale.
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
SCALE = KEY_DIM**-0.5
CHUNKED = {False: "qwen3_next.torch_chunk_gated_delta_rule", True: "kimi_linear.chunk_kimi_delta_attention"}
RECURRENT = {
    False: "qwen3_next.torch_recurrent_gated_delta_rule",
    True: "kimi_linear.recurrent_kimi_delta_attention",
}


@pytest.fixture(scope="module")
def theirs(modeling):
    def call(function, q, k, v, g, beta, state, normalize):
        model, name = function.split(".")
        module = modeling(model)
        if model == "kimi_linear":
            q, k = (x.repeat_interleave(HEADS // KEY_HEADS, 2) for x in (q, k))
        return inspect.unwrap(getattr(module, name))(
            q, k, v, g, beta, initial_state=state, output_final_state=True, use_qk_l2norm_in_kernel=normalize
        )

    return call


def tokens(count, normalize, per_channel):
    q, k = torch.randn(2, count, KEY_HEADS, KEY_DIM)
    g = -torch.rand((count, HEADS, KEY_DIM) if per_channel else (count, HEADS)) / 8
    # Where they are normalised, keys are short enough for the eps to matter.
    k = k / 300 if normalize else F.normalize(k, dim=-1)
    return [q, k, torch.randn(count, HEADS, VALUE_DIM), g, torch.rand(count, HEADS)]


@pytest.mark.libraries
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("normalize", "has_state"), [(False, True), (True, False)])
def test_the_scan_matches_transformers_chunked_form(theirs, normalize, has_state, per_channel):
    boundaries = [0, 3, 73, 74]
    packed = [x.requires_grad_() for x in tokens(boundaries[-1], normalize, per_channel)]
    state = torch.randn(3, HEADS, KEY_DIM, VALUE_DIM, requires_grad=True) if has_state else None
    got = SUITES.op("gated_delta_rule").compute(
        *packed, torch.tensor(boundaries, dtype=torch.int32), SCALE, state, normalize, per_channel
    )
    starts = state.split(1) if has_state else [None] * 3
    ys, states = zip(
        *(
            theirs(CHUNKED[per_channel], *(x[None, first:end] for x in packed), start, normalize)
            for (first, end), start in zip(pairwise(boundaries), starts, strict=True)
        ),
        strict=True,
    )
    expected = torch.cat(ys, 1)[0], torch.cat(states)
    assert_close(got, expected, **CLOSE)

    leaves, upstream = [*packed, state] if has_state else packed, [torch.randn_like(each) for each in got]
    gradients = (torch.autograd.grad(each, leaves, upstream) for each in (got, expected))
    for ours, wanted in zip(*gradients, strict=True):
        assert_close(ours, wanted, rtol=1e-4, atol=1e-5 * float(wanted.abs().max()))


@pytest.mark.libraries
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_step_matches_transformers_recurrent_form(theirs, normalize, per_channel):
    rows, pool = tokens(4, normalize, per_channel), torch.randn(6, HEADS, KEY_DIM, VALUE_DIM)
    slots, real, used = torch.tensor([4, -1, 0, 2], dtype=torch.int32), [0, 2, 3], [4, 0, 2]
    for x in rows:
        x[1] = math.nan
    y, states = SUITES.op("gated_delta_step").compute(*rows, pool, slots, SCALE, normalize, per_channel)
    wanted, new = theirs(RECURRENT[per_channel], *(x[real, None] for x in rows), pool[used], normalize)
    assert_close((y[real], states[used]), (wanted[:, 0], new), **CLOSE)
    assert torch.equal(states[1::2], pool[1::2])


def test_a_worked_example_between_empty_sequences():
    """The state of 4 decays to 2, and moves half of the way to the value of 10."""
    one, states = torch.ones(1, 1, 1), torch.tensor([7.0, 4.0, 9.0]).view(3, 1, 1, 1)
    g, beta, boundaries = torch.tensor([[math.log(0.5)]]), torch.tensor([[0.5]]), torch.tensor([0, 0, 1, 1])
    y, final = SUITES.op("gated_delta_rule").compute(
        2 * one, one, 10 * one, g, beta, boundaries, 0.25, states
    )
    assert_close(y, 3 * one)
    assert_close(final.flatten(), torch.tensor([7.0, 6.0, 9.0]))
