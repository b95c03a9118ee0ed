"""A backend whose set-up replaces some of torch's kernels with wrong ones, as FlagGems replaces them."""

import itertools
from functools import partial

import torch

from kconform import Backend

backend = Backend("faulty")
library, calls = torch.library.Library("aten", "IMPL"), itertools.count()


def silu(right, x):
    """Wrong in the last column of a row of over 32."""
    y = right(x)
    if x.shape[-1] > 32:
        y[..., -1] *= 1.01
    return y


def bmm(right, a, b):
    """Wrong in the last row of a long product."""
    y = right(a, b)
    if a.shape[1] > 2000:
        y[:, -1] = y[:, -2]
    return y


def erf(right, x):
    y = right(x)
    x.zero_()
    return y


FAULTS = {
    "silu": silu,
    "bmm": bmm,
    "erf": erf,
    "tanh_backward": lambda right, upstream, y: right(upstream, y) * 1.001,
    "addcdiv_": lambda right, x, a, b, value=1: right(x, a, b, value=value * 1.01),
    "cos": lambda right, x: right(x) + 1e-4 * (next(calls) >= 700),
    "sinh": lambda right, x: right(x).double(),
    "atan": lambda right, x: right(x) * 1.001,
    "asin": lambda right, x: right(x) * 1.001,
    "argmax": lambda right, x, *args: right(x[..., :-1], *args),
}


@backend.setup
def plant(session):
    for name, kernel in FAULTS.items():
        own = torch.library.get_kernel(f"aten::{name}", "CPU")
        right = partial(own.call_boxed, torch._C.DispatchKeySet(torch.DispatchKey.CPU))
        library.impl(name, partial(kernel, right), "CPU")
