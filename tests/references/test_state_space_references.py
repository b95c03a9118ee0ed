"""The state space references and the gated norm, against transformers' code."""

from itertools import pairwise

import pytest
import torch
from reference_calls import SUITES
from torch.testing import assert_close

pytestmark = pytest.mark.libraries

HEADS, GROUPS, WIDTH, STATE = 6, 2, 3, 5
# transformers computes in float32.
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def layer(tokens, softplus):
    return {
        "x": torch.randn(tokens, HEADS, WIDTH),
        "dt": torch.randn(tokens, HEADS) - 2 if softplus else torch.rand(tokens, HEADS) / 4,
        "a": -torch.rand(HEADS) / 2,
        "b": torch.randn(tokens, GROUPS, STATE),
        "c": torch.randn(tokens, GROUPS, STATE),
        "d": torch.randn(HEADS),
        "dt_bias": torch.rand(HEADS) / 8,
    }


def assert_same_with_gradients(ours, theirs, leaves):
    assert_close(ours, theirs, **CLOSE)
    upstream = [torch.randn_like(each) for each in ours]
    gradients = [torch.autograd.grad(results, leaves, upstream) for results in (ours, theirs)]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("softplus", [False, True])
@pytest.mark.parametrize("bounds", [[0, 7, 8, 30], [0, 200, 201, 265]], ids=["token by token", "in chunks"])
def test_the_scan_is_mamba2s_on_each_sequence(modeling, bounds, softplus):
    tensors = layer(bounds[-1], softplus) | {"initial_state": torch.randn(3, HEADS, WIDTH, STATE)}
    x, dt, a, b, c, d, dt_bias, initial_state = leaves = [each.requires_grad_() for each in tensors.values()]
    outputs, final_states = zip(
        *(
            modeling("mamba2").mamba2_chunk_scan(
                *(x[None, start:end], dt[None, start:end], a, b[None, start:end], c[None, start:end]),
                chunk_size=24,
                D=d,
                dt_bias=dt_bias,
                initial_states=state[None],
                dt_softplus=softplus,
                return_final_states=True,
            )
            for state, (start, end) in zip(initial_state, pairwise(bounds), strict=True)
        ),
        strict=True,
    )
    ours = SUITES.op("ssm_scan").compute(**tensors, cu_seqlens=torch.tensor(bounds).int(), softplus=softplus)
    assert_same_with_gradients(ours, (torch.cat(outputs, 1)[0], torch.cat(final_states)), leaves)


def test_a_long_scan_equals_its_single_steps_and_an_empty_sequence_keeps_its_state():
    tokens = {name: each.double() for name, each in layer(150, softplus=True).items()}
    initial_state = torch.randn(3, HEADS, WIDTH, STATE).double()
    y, final_state = SUITES.op("ssm_scan").compute(
        **tokens, cu_seqlens=torch.tensor([0, 0, 150, 150]).int(), initial_state=initial_state, softplus=True
    )
    states = initial_state
    for index, expected in enumerate(y):
        token = tokens | {name: tokens[name][index, None] for name in ("x", "dt", "b", "c")}
        row, states = SUITES.op("ssm_step").compute(
            **token, states=states, slots=torch.tensor([1]), softplus=True
        )
        assert_close(row[0], expected, rtol=1e-11, atol=1e-11)
    assert_close(states, final_state, rtol=1e-11, atol=1e-11)


def test_the_step_is_mamba2s_on_the_named_states(modeling):
    tensors, states = layer(4, softplus=True), torch.randn(6, HEADS, WIDTH, STATE)
    tensors["x"][1] = torch.nan
    real, used = [0, 2, 3], [4, 0, 2]
    y, updated = SUITES.op("ssm_step").compute(
        **tensors, states=states, slots=torch.tensor([4, -1, 0, 2]).int(), softplus=True
    )
    x, dt, a, b, c, d, dt_bias = tensors.values()
    rows = states[used]
    expected = modeling("mamba2").mamba2_selective_state_update(
        rows,
        x[real],
        dt[real, :, None],
        a[:, None, None],
        b[real],
        c[real],
        d[:, None],
        dt_bias[:, None],
        True,
    )
    states[used] = rows
    assert_close((y[real], updated), (expected, states), **CLOSE)


@pytest.mark.parametrize(
    ("model", "name", "arguments", "options"),
    [
        ("qwen3_next", "Qwen3Next", {}, {}),
        ("mamba2", "Mamba2", {"group_size": 24}, {"gate_first": True}),
        ("zamba2", "Zamba2", {"group_size": 8}, {"gate_first": True, "group_size": 8}),
        ("falcon_h1", "FalconH1", {"n_groups": 3}, {"group_size": 8}),
    ],
)
def test_the_gated_norm_is_that_of_each_model(modeling, model, name, arguments, options):
    norm = getattr(modeling(model), f"{name}RMSNormGated")(24, eps=0.1, **arguments)
    torch.nn.init.normal_(norm.weight)
    x, gate = (torch.randn(2, 5, 24, requires_grad=True) for _ in range(2))
    ours = SUITES.op("gated_rms_norm").compute(x, gate, norm.weight, 0.1, **options)
    assert_same_with_gradients([ours], [norm(x, gate)], [x, gate, norm.weight])
