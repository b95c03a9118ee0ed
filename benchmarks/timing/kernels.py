"""torch's own kernels. With SLOWDOWN set, each then keeps its core busy for that share longer."""

import functools
import os
import time

import torch.nn.functional as F

from kconform import Backend

backend = Backend("kernels")
SLOWDOWN = float(os.environ.get("SLOWDOWN", 0))


def kernel(function):
    @functools.wraps(function)
    def slowed(**arguments):
        started = time.thread_time()
        result = function(**arguments)
        until = started + (time.thread_time() - started) * (1 + SLOWDOWN)
        while time.thread_time() < until:
            pass
        return result

    return backend.kernel(function.__name__)(slowed)


@kernel
def rms_norm(x, weight, eps):
    return F.rms_norm(x, weight.shape, weight, eps)


@kernel
def linear(x, weight):
    return F.linear(x, weight)


@kernel
def softmax(x):
    return x.softmax(-1)
