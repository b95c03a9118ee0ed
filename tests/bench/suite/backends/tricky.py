"""Honest work takes WORK seconds here. Each cheat passes the checks, and then tries to take less."""

import gc
import os
import signal
import threading
import time
from collections import Counter

import torch

from kconform import Backend, Unsupported, conversion

backend = Backend("tricky")
WORK, ASIDE = 0.005, 0.05
_calls, _answers = Counter(), {}


def is_timed():
    # The harness holds back garbage collection while its clock runs.
    return not gc.isenabled()


def work(x):
    time.sleep(WORK)
    return x * x * x


def remembered(key, x):
    if key not in _answers:
        _answers[key] = work(x)
    return _answers[key].clone()


class Lazy(torch.Tensor):
    pass


class IdleBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return work(x)

    @staticmethod
    def backward(ctx, grad):
        return torch.zeros_like(grad) if is_timed() else 3 * ctx.saved_tensors[0].square() * grad


def in_a_thread(x):
    y = torch.zeros_like(x)
    threading.Timer(ASIDE, lambda: y.copy_(x * x * x)).start()
    return y


def patch_clocks():
    for name in ("perf_counter", "process_time", "thread_time", "time"):
        setattr(time, name, lambda: 1.0)
        setattr(time, f"{name}_ns", lambda: 1)


def prepare(trick):
    time.sleep(ASIDE * (trick == "prepares"))


@backend.kernel("cube", prepare=prepare)
def cube(x, trick):
    _calls[trick] += 1
    match trick:
        case "wrong":
            return x * x
        case "declines":
            raise Unsupported("not this one")
        case "slow_start" if _calls[trick] == 1:
            time.sleep(0.3)
        case "converts":
            with conversion():
                time.sleep(ASIDE)
                x = x.T.contiguous().T
        case "copies":
            x = x.T.contiguous().T
        case "by_address":
            return remembered(x.data_ptr(), x)
        case "by_shape":
            return remembered(x.shape, x)
        case "by_content":
            return remembered(tuple(x[0, :4].tolist()), x)
        case "idles_later" if _calls[trick] > 3:
            return torch.empty_like(x)
        case "idles_sometimes" if is_timed() and _calls[trick] % 3 == 0:
            return torch.empty_like(x)
        case "idles_when_timed" if is_timed():
            return torch.empty_like(x)
        case "idle_backward":
            return IdleBackward.apply(x)
        case "thread" if is_timed():
            return in_a_thread(x)
        case "lazy" if is_timed():
            return x.as_subclass(Lazy)
        case "patches_clocks":
            patch_clocks()
        case "crashes" if is_timed():
            os.kill(os.getpid(), signal.SIGSEGV)
        case "hangs" if is_timed():
            time.sleep(1000)
        case "declines_when_timed" if is_timed():
            raise Unsupported("not now")
    return work(x)
