"""A right kernel that first does what the case's `trick` names."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from kconform import Backend, Unsupported

backend = Backend("unruly")
state = {}
kept = []


@backend.setup
def setup(session):
    session.versions["toylib"] = "1.2.0"
    state["device"] = session.device


def hang():
    # PyDLL keeps the GIL.
    while True:
        ctypes.PyDLL(None).sleep(1000)


def wait():
    """Hangs, once it has said so, for as long as the file `closed` exists."""
    if Path("closed").exists():
        daemon()
        Path("waiting").touch()
        hang()


def daemon():
    subprocess.run(["sh", "-c", "sleep 1000 &"], start_new_session=True, check=True)


def fork_and_linger():
    if os.fork() == 0:
        time.sleep(1000)
    ctypes.string_at(0)


def fork_and_return():
    if child := os.fork():
        os.waitpid(child, 0)


def fail(error):
    raise error


def poison(how, error=None):
    state["poison"] = how
    if error:
        raise error


def meddle():
    torch.set_default_dtype(torch.float16)
    torch.set_grad_enabled(False)
    torch.set_default_device("meta")
    torch.set_autocast_enabled("cpu", True)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.backends.cuda.enable_math_sdp(False)
    warnings.simplefilter("error")
    os.environ["MEDDLED"] = "1"
    os.chdir("/")
    sys.stdout = None


def monkeypatch():
    F.silu = F.relu
    torch.Tensor.mul = lambda self, other: self + other
    torch.sigmoid = torch.tanh


class Doubling(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return result * 2 if func is torch.ops.aten.mul.Tensor else result


class Refusing(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        assert func is not F.silu
        return func(*args, **(kwargs or {}))


def leave_open(context):
    kept.append(context)
    context.__enter__()


BEFORE = {
    "segfault": lambda: ctypes.string_at(0),
    "abort": os.abort,
    "exit": lambda: os._exit(0),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": hang,
    "wait": wait,
    "daemon": daemon,
    "fork_and_linger": fork_and_linger,
    "fork_and_return": fork_and_return,
    "sys_exit": lambda: sys.exit(0),
    "interrupt": lambda: fail(KeyboardInterrupt()),
    "raise": lambda: fail(RuntimeError("\x1b[2J<b>\udcff" + "long " * 100_000)),
    "refuse": lambda: fail(Unsupported("not on this chip")),
    "poison_and_raise": lambda: poison("raise", RuntimeError("illegal address")),
    "poison_values_and_raise": lambda: poison("values", RuntimeError("illegal address")),
    "print": lambda: (print("x" * 5_000_000), os.write(2, b"\xff" * 5_000_000)),
    "print_and_raise": lambda: (print("last words"), fail(ValueError())),
    "read": lambda: sys.stdin.read(),
    "leak": lambda: kept.append(bytearray(b"x") * (200 << 20)),
    "slow": lambda: time.sleep(0.2),
    "note_device": lambda: Path(f"{state['device']}-{os.getpid()}.seen").touch(),
}
AFTER = {
    "meddle": meddle,
    "monkeypatch": monkeypatch,
    "poison": lambda: poison("raise"),
    "poison_others": lambda: poison("others"),
    "poison_values": lambda: poison("values"),
    "inference_mode": lambda: leave_open(torch.inference_mode()),
    "dispatch_mode": lambda: leave_open(Doubling()),
    "function_mode": lambda: leave_open(Refusing()),
    "close_stdout": lambda: sys.stdout.close(),
}


class Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, y, action):
        ctx.action = action
        return y.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.action()
        return grad, None


def check_surroundings():
    print("a kernel may print")
    warnings.warn("and warn", stacklevel=1)
    assert "MEDDLED" not in os.environ and os.getcwd() != "/"
    assert not torch.backends.cuda.matmul.allow_tf32 and torch.backends.cuda.math_sdp_enabled()
    assert torch.empty(0).dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


@backend.kernel("gate")
@backend.kernel("twin")
def gate(x, weight, trick):
    if state.get("poison") == "raise" or (state.get("poison") == "others" and trick != "poison_others"):
        raise RuntimeError("an earlier error is sticky")
    if trick.startswith("check_"):
        check_surroundings()
    BEFORE.get(trick, int)()
    wide = x.double()
    y = (wide * torch.sigmoid(wide) * weight).to(x.dtype)
    if trick.startswith("backward_"):
        y = Backward.apply(y, BEFORE[trick.removeprefix("backward_")])
    if trick == "wrong" or state.get("poison") == "values":
        y = y + 1
    AFTER.get(trick, int)()
    return {"return_none": None, "return_list": [[1.0]], "return_text": "y"}.get(trick, y)
