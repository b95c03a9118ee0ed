"""A bias on a sum of products."""

from __future__ import annotations

from torch import Tensor

from kconform.contract import in_float32, in_noisy_run, rounding_error


def biased(y: Tensor, bias: Tensor | None, terms: int) -> Tensor:
    if bias is None:
        return y
    if in_noisy_run():
        with in_float32():
            # A kernel may start its running sum from the bias, and so round at that size after each term.
            y = y + rounding_error((bias * (terms**0.5 / 2)).expand_as(y))
    return y + bias
