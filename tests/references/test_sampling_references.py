"""The steps from logits to a token, against transformers' processors and plain counting."""

import math

import pytest
import torch
from reference_calls import reference
from torch.testing import assert_close


def logits_of(*shape):
    return 2 * torch.randn(shape, dtype=torch.float64)


@pytest.mark.libraries
@pytest.mark.parametrize("top_k", [None, 1, 20])
@pytest.mark.parametrize("top_p", [None, 0.3, 0.95])
@pytest.mark.parametrize("min_p", [None, 0.05])
def test_the_filters_are_those_of_transformers_in_its_order(transformers, top_k, top_p, min_p):
    expected = logits = logits_of(6, 90)
    settings = {"TopK": top_k, "TopP": top_p, "MinP": min_p}
    for name, value in settings.items():
        if value:
            expected = getattr(transformers, f"{name}LogitsWarper")(value)(None, expected)
    per_row = [value and torch.full((6,), value) for value in settings.values()]
    assert torch.equal(reference("top_k_top_p", logits, *per_row), expected)


@pytest.mark.libraries
def test_the_penalty_is_that_of_transformers(transformers):
    logits, history = logits_of(4, 30), torch.randint(30, (4, 12))
    seen = torch.zeros(4, 30, dtype=torch.bool).scatter_(1, history, True)
    expected = transformers.RepetitionPenaltyLogitsProcessor(1.25)(history, logits)
    assert_close(reference("repetition_penalty", logits, seen, torch.full((4,), 1.25)), expected)


def test_a_bitmask_counts_from_the_low_bit_and_uses_the_sign_bit():
    bitmask = torch.tensor([[5 - 2**31, 2]], dtype=torch.int32)
    masked = reference("token_bitmask", logits_of(1, 40), bitmask)
    assert masked[0].isfinite().nonzero().flatten().tolist() == [0, 2, 31, 33]


def test_draws_follow_the_tempered_softmax():
    logits = torch.tensor([1.0, -math.inf, 0.0, 2.0], dtype=torch.float64).expand(40_000, 4)
    ids = reference("sample", logits, torch.full((40_000,), 2.0), 7)
    weights = torch.tensor([math.exp(0.5), 0, 1, math.e])
    assert_close(ids.bincount(minlength=4) / 40_000, weights / weights.sum(), atol=0.01, rtol=0)
    assert reference("sample", logits[:3], torch.zeros(3), 7).tolist() == [3, 3, 3]


def test_dropout_drops_its_share_and_scales_the_rest():
    y = reference("dropout", torch.full((40_000,), 3.0, dtype=torch.float64), 0.25, 7)
    assert y.unique().tolist() == [0, 4] and abs(float((y == 0).double().mean()) - 0.25) < 0.01
