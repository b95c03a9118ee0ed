"""The merge of two attentions against torch's attention over all the keys."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from kconform.suite.discovery import Suites

merge_attention = Suites().op("merge_attention").compute


@pytest.mark.parametrize("cut", [0, 3, 8])
def test_the_parts_merge_into_the_whole(cut):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, length, 4, dtype=torch.float64) for length in (5, 8, 8))

    def part(keys):
        scores = q @ k[:, keys].mT / 2
        return (scores.softmax(-1) @ v[:, keys]).transpose(0, 1), scores.logsumexp(-1).T

    (out_a, lse_a), (out_b, lse_b) = part(slice(cut)), part(slice(cut, None))
    out, lse = merge_attention(out_a, out_b, lse_a, lse_b)
    assert_close(out, F.scaled_dot_product_attention(q, k, v).transpose(0, 1))
    assert_close(lse, part(slice(None))[1])


def test_two_empty_parts_are_empty():
    zeros, nothing = torch.zeros(1, 2, 3), torch.full((1, 2), -math.inf)
    assert_close(merge_attention(zeros, zeros, nothing, nothing), (zeros, nothing))
