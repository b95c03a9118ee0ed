"""Calling a standard reference, and holding it against something that we did not write."""

import torch
from torch.testing import assert_close

from kconform.suite.discovery import Suites

SUITES = Suites()


def reference(op, *args, **kwargs):
    return SUITES.op(op).compute(*args, **kwargs)


def random(*shape, spread=1):
    return (spread * torch.randn(*shape, dtype=torch.float64)).requires_grad_()


def assert_same_with_gradients(got, expected, inputs, **tolerance):
    upstream = torch.randn_like(got)
    got, expected = ((each, *torch.autograd.grad(each, inputs, upstream)) for each in (got, expected))
    assert_close(got, expected, **tolerance)
