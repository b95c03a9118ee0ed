"""A failure's message and its figures tell one story."""

import re

import pytest
import torch

from kconform.results.scope import worst_ratio
from kconform.verdict.metrics import error_figures
from verdict.one_case import check, make_case, rms_norm, then


def wrong_gradient_too(x, weight, eps):
    return rms_norm(x, weight + 50 * (weight - weight.detach()), eps) * 1.0001


def leaks_nan(x, weight, eps):
    return rms_norm(x, weight, eps) * (1.01 if x.isnan().any() else 1)


@pytest.mark.parametrize(
    ("kernel", "fields", "phrase"),
    [
        (then(lambda y: y + 1e-3 * (torch.arange(64) == 3)), {"backward": False}, "times the limit of"),
        (then(lambda y: y * 1.01), {"backward": False}, "its RMS error is"),
        (wrong_gradient_too, {}, "grad weight:"),
        (leaks_nan, {"values": "nan_rows"}, "the others are wrong"),
    ],
)
def test_a_message_gives_one_multiple_of_the_limit_and_it_is_the_cases_own(kernel, fields, phrase):
    result = check(kernel, make_case(**fields))
    assert result["message"].count(phrase) == 1
    assert re.findall(r"(\S+) times the limit", result["message"]) == [f"{worst_ratio(result):.3g}"]


@pytest.mark.parametrize("size", [1e-8, 1e-30])
def test_an_error_among_small_values_has_an_rmse(size):
    expected = torch.full([64], size)
    figures = error_figures(3 * expected, expected, torch.float32)
    assert (figures["rmse"], figures["rmse_all"]) == (0, pytest.approx(2 * size, rel=1e-3, abs=0))
