"""Faults that only a device shows. Each must fail the case that has it and no other, and say why."""

import pytest
from emulated import assert_only, run_backends

pytestmark = pytest.mark.slow

CASES = """
    op: rms_norm
    cases:
      - {name: first, shapes: {batch: 2, seq: 3, hidden: 32}, dtypes: float32}
      - {name: marked, shapes: {batch: 2, seq: 3, hidden: 40}, dtypes: float32}
      - {name: next, shapes: {batch: 2, seq: 3, hidden: 48}, dtypes: float32}
      - {name: calls, shapes: {batch: 2, seq: 3, hidden: 56}, dtypes: float32, after: {}}
      - {name: last, shapes: {batch: 2, seq: 3, hidden: 64}, dtypes: float32}
"""
KERNEL = """
    class Hooked(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: in_backward(gradient))

    def in_backward(gradient):
        return gradient

    def norm(x, weight, eps):
        return Hooked.apply(x) * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight

    @backend.setup
    def setup(session):
        global emu, own
        emu, own = torch.emu, torch.emu.Stream()

    def on_own_stream(x, weight, eps, waits_before=True, waits_after=True):
        caller = emu.current_stream()
        if waits_before:
            own.wait_stream(caller)
        with emu.stream(own):
            y = norm(x, weight, eps)
        if waits_after:
            caller.wait_stream(own)
        return y

    @backend.kernel("rms_norm", composed=True)
    def rms_norm(x, weight, eps):
        return kernel(x, weight, eps, x.shape[-1] == 40)
"""


def kernel(*lines):
    return "\n    ".join(["def kernel(x, weight, eps, marked):", *lines, "return norm(x, weight, eps)"])


def after_norm(*lines):
    return kernel("y = norm(x, weight, eps)", *lines, "return y")


RIGHT = {
    "plain": kernel(),
    "own_stream": kernel("return on_own_stream(x, weight, eps)"),
    "reading_back": kernel("weight = weight.cpu().to(x.device)"),
}
ON_DEFAULT = "with emu.stream(emu.default_stream()): "
REFUSED = ("raised", "was refused or failed", "invalid configuration argument")
ILLEGAL = ("raised", "an illegal memory access", "the worker was replaced")
LATE = ("values", "not behind other work on the caller's stream", "lacks a synchronisation")
# The source, the cases that fail, the check, and phrases of the message.
FAULTS = {
    "wrong_stream": (kernel(ON_DEFAULT + "return norm(x, weight, eps)"), ["calls"], "values", "wrong stream"),
    "wrong_stream_after_a_wait": (
        kernel("emu.current_stream().synchronize()", ON_DEFAULT + "return norm(x, weight, eps)"),
        ["calls"],
        "values",
        "while the default stream is busy",
    ),
    "wrong_stream_in_backward": (
        kernel() + f"\ndef in_backward(gradient):\n    {ON_DEFAULT}return gradient.clone()",
        ["calls"],
        "gradients",
        "wrong stream",
    ),
    "no_wait_at_start": (
        kernel("return on_own_stream(x, weight, eps, waits_before=False)"),
        ["calls"],
        *LATE,
    ),
    "no_wait_at_end": (kernel("return on_own_stream(x, weight, eps, waits_after=False)"), ["calls"], *LATE),
    "no_wait_for_a_copy": (
        kernel(
            "host = torch.zeros(weight.shape).copy_(weight.detach(), non_blocking=True)",
            "weight = weight - weight.detach() + host.clone().to(x.device)",
        ),
        ["calls"],
        *LATE,
    ),
    "refused": (after_norm("if marked: emu.refuse_launch()"), ["marked"], *REFUSED, "of the forward"),
    "refused_in_backward": (
        kernel("if marked: weight.register_hook(lambda _: emu.refuse_launch())"),
        ["marked"],
        "raised",
        "backward",
        "invalid configuration argument",
    ),
    "refused_and_declined": (
        kernel("if marked: emu.refuse_launch(); raise Unsupported('too wide')"),
        ["marked"],
        *REFUSED,
    ),
    "refused_and_raised": (
        kernel("if marked: emu.refuse_launch(); raise ValueError('too wide')"),
        ["marked"],
        "raised",
        "too wide",
    ),
    "sticky": (after_norm("if marked: emu.access_illegal_address()"), ["marked"], *ILLEGAL, "of the forward"),
    "sticky_in_a_call_that_is_not_judged": (
        after_norm("if x.shape[-1] == 56 and next(calls) == 0: emu.access_illegal_address()"),
        ["calls"],
        *ILLEGAL,
        "broke the device",
    ),
    "falling_back": (
        kernel("if x.shape[-1] in (40, 48): weight = weight + 0 * F.silu(weight.detach())")
        + "\nbackend.setup(lambda _: emu.fall_back_to_cpu(torch.ops.aten.silu.default))",
        ["marked", "next"],
        "fallback",
        "the work left the device",
        "aten::silu",
    ),
}
FAULTS["falling_back_since_set_up"] = (
    FAULTS["falling_back"][0] + "\nbackend.setup(lambda _: F.silu(torch.ones(2, device='emu')))",
    *FAULTS["falling_back"][1:],
)
HOST_POINTER = "import ctypes\n" + kernel("if marked: ctypes.string_at(x.data_ptr(), 4)")


@pytest.fixture(scope="module")
def results(module_workspace):
    sources = RIGHT | {name: fault[0] for name, fault in FAULTS.items()} | {"host_pointer": HOST_POINTER}
    return run_backends(module_workspace, [CASES], {name: [KERNEL, each] for name, each in sources.items()})


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(results, name):
    assert [each["status"] for each in results[name].values()] == ["passed"] * 5


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_own_case(results, name):
    _, cases, *how = FAULTS[name]
    assert_only(results[name], cases, "failed", *how)


def test_the_host_cannot_read_the_device(results):
    assert_only(results["host_pointer"], ["marked"], "crashed", None, "SIGSEGV", "in the kernel's forward")
