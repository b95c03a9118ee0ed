"""The causal convolution against torch's own, and what the verdict makes of its states."""

import pytest
import torch
import torch.nn.functional as F
from reference_calls import random
from torch.testing import assert_close

from verdict.one_case import SUITES, check, make_case

scan, step = (SUITES.op(name).compute for name in ("causal_conv1d", "causal_conv1d_step"))


def bounds(lengths):
    return torch.tensor([0, *lengths]).cumsum(0).int()


@pytest.mark.parametrize("width", [2, 4, 7])
@pytest.mark.parametrize("silu", [False, True])
def test_each_sequence_is_a_depthwise_convolution_after_its_state(width, silu):
    lengths = [0, 9, 1, 0, 2, 5]
    x, weight, bias, state = inputs = random(17, 3), random(3, width), random(3), random(6, 3, width - 1)
    extended = [
        torch.cat([first, tokens.T], 1) for first, tokens in zip(state, x.split(lengths), strict=True)
    ]
    y = torch.cat(
        [F.conv1d(each, weight[:, None], bias, groups=3).T for each in extended if each.shape[1] >= width]
    )
    expected = (F.silu(y) if silu else y), torch.stack([each[:, 1 - width :] for each in extended])

    got = scan(x, weight, bounds(lengths), bias, state, silu)
    assert_close(got, expected)
    upstream = [torch.randn_like(each) for each in got]
    assert_close(torch.autograd.grad(got, inputs, upstream), torch.autograd.grad(expected, inputs, upstream))


def test_a_worked_example_with_no_state():
    x, weight = torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor([[100.0, 10.0, 1.0]])
    y, final_state = scan(x, weight, bounds([2, 1]))
    assert y.flatten().tolist() == [1, 12, 3]
    assert final_state.flatten(1).tolist() == [[1, 2], [0, 3]]


def test_steps_continue_a_scan_and_touch_no_other_state():
    x, weight, bias, pool = random(2, 5, 3), random(3, 4), random(3), random(4, 3, 3)
    slots, states, outputs = torch.tensor([2, -1, 0], dtype=torch.int32), pool, []
    for first, second in x.unbind(1):
        y, states = step(torch.stack([first, first * torch.nan, second]), weight, states, slots, bias, True)
        outputs.append(y[[0, 2]])
    y, final_state = scan(x.flatten(0, 1), weight, bounds([5, 5]), bias, pool[[2, 0]], True)
    assert_close(torch.stack(outputs, 1).flatten(0, 1), y)
    assert torch.equal(states[[2, 0]], final_state) and torch.equal(states[[1, 3]], pool[[1, 3]])


@pytest.mark.parametrize(
    ("op", "shapes", "state"),
    [
        ("causal_conv1d", {"sequences": 2, "seq": 9, "channels": 8}, "final_state"),
        ("causal_conv1d_step", {"batch": 3, "channels": 8}, "states"),
    ],
)
def test_the_last_bit_counts_in_a_state_but_not_in_y(op, shapes, state):
    def nudging(result):
        def kernel(**arguments):
            results = SUITES.op(op).compute(**arguments)
            results[result][0, 0] = results[result][0, 0].nextafter(torch.tensor(torch.inf))
            return results

        return check(kernel, make_case(op, shapes=shapes, backward=False))

    assert nudging(0)["status"] == "passed"
    assert nudging(1)["check"] == "values" and f"the bits of {state}" in nudging(1)["message"]
