"""Noticing that torch, or the host, did the work that a vendor's function is credited with."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kconform.backend import Kernel, notes
from kconform.checks.plan import Site

_WARNING = re.compile(r"(fall(s|ing|en)?|fell)[ _-]?back\b.{0,40}\b(cpu|host\b)|\bcpu[ _-]fall ?back", re.I)
# Python prints a warning's source line under it. The rest say that there is no fallback.
_NO_WARNING = re.compile(r"warnings\.warn\(|disabl|\b(no|not|never|without) (cpu.)?fall", re.I)
_MOST_WARNINGS = 3
_TORCH_FUNCTION = re.compile(r"aten::|F\.|torch\.(?!ops\.(?!aten\.))")
_TORCH_FOLDER = str(Path(torch.__file__).parent) + "/"

# They allocate, copy, cast or rearrange. So does every view. `abs` is a step of `isfinite`.
_MOVES = re.compile(
    r"_?(new_)?(empty|zeros?|ones|full|fill)(_like|_strided|_permuted)?|\w+_copy|_?copy(_from\w*)?|clone"
    r"|_unsafe_(view|index)|(unsafe_)?split\w*|cat|stack|repeat(_interleave)?|constant_pad_nd|flip|roll"
    r"|index(_select|_put|_put_impl)?|_index_put_impl|gather|scatter|masked_(fill|select)|where|tri[lu]"
    r"|(slice|select|diagonal|as_strided)_(backward|scatter)|arange|scalar_tensor|lift_fresh|set|resize(_as)?"
    r"|(un)?squeeze|t|transpose|as_strided|detach|abs|_local_scalar_dense|record_stream|_?pin_memory"
)


def print_every_fallback_warning() -> None:
    """Python would print each once, or never if a library silences all. One that must raise still does."""
    if not any(action == "error" for action, *_ in warnings.filters):
        warnings.filterwarnings("always", f"(?s:.*)({_WARNING.pattern})")


def fallback_warnings(printed: str, most: int | None = _MOST_WARNINGS) -> list[str]:
    """The lines in which torch or a vendor's library says that it fell back to the CPU."""
    lines = (line.strip()[:400] for line in printed.splitlines() if _WARNING.search(line))
    return list(dict.fromkeys(line for line in lines if not _NO_WARNING.search(line)))[:most]


def ops_on_host(printed: str) -> frozenset[str]:
    """The ATen ops that those lines name."""
    names = re.findall(r"aten::(\w+)", "\n".join(fallback_warnings(printed, None)))
    return frozenset(name.removesuffix("_") for name in names)


def only_moves(aten_op: str) -> bool:
    return bool(_MOVES.fullmatch(aten_op))


def extent(kernel: Kernel) -> Literal["full", "device"]:
    """ATen's kernels are a device's own. A kernel that declares them is only kept from leaving the device."""
    named = [kernel.calls] if kernel.calls else notes.functions
    is_torch = bool(named) and all(_TORCH_FUNCTION.match(name) for name in named)
    return "device" if kernel.composed or notes.composed or is_torch else "full"


class FallbackWatch(TorchDispatchMode):
    """Notes the first ATen op that did float arithmetic, and the first that took data to the host."""

    def __init__(self, site: Site, kernel: Kernel) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._kernel, self._site = kernel, site
        self._on_host = site.device.module is None
        self._arithmetic = self._departure = ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first dispatch imports torch._dynamo, which takes seconds.
        return False

    def ignore_compile_internals(self) -> bool:  # type: ignore[override]
        # Otherwise torch.compile runs its function eagerly. That is wanted only to see torch's arithmetic.
        return self._kernel.composed or not self._site.no_fallback

    def objection(self) -> str:
        return self._departure or (self._arithmetic if extent(self._kernel) == "full" else "")

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        is_torch = func.namespace in ("aten", "prims") or (
            "c10d" in func.namespace and "reduce" in func.name()
        )
        if is_torch and not func.is_view and not notes.conversions:
            self._note(func, tensors_in(args, kwargs), tensors_in(result))
        return result

    def _note(self, func: Any, given: list[torch.Tensor], made: list[torch.Tensor]) -> None:
        name = func.overloadpacket.__name__.removesuffix("_")
        if name in self._site.host_ops and not all(each.is_cpu for each in (*given, *made)):
            self._departure = f"the work left the device: {func.name()} runs on the CPU, as set-up warned"
        if not self._site.no_fallback:
            return
        if not any(each.is_floating_point() and each.numel() for each in (*given, *made)):
            return
        # A comparison or a question about a tensor computes no result.
        computes = not only_moves(name) and (
            "c10d" in func.namespace or any(each.dtype != torch.bool for each in made)
        )
        leaves = any(each.is_cpu and each.numel() > 1 for each in made) and any(
            not each.is_cpu and each.is_floating_point() for each in given
        )
        if computes and not self._arithmetic and (place := _kernel_line()):
            hint = "if it only converts, put it inside kconform.conversion()"
            self._arithmetic = f"torch's own {func.name()} ran at {place}; {hint}"
        if leaves and not self._on_host and not self._departure and (place := _kernel_line()):
            self._departure = f"the work left the device: {func.name()} took an operand to the CPU at {place}"


def tensors_in(*values: object) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def _kernel_line() -> str | None:
    """The innermost line outside torch. None for autograd's own work, such as adding up two gradients."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_engine_run_backward":
        if (file := frame.f_code.co_filename) != __file__ and not file.startswith(_TORCH_FOLDER):
            return f"{Path(file).name}:{frame.f_lineno}"
        frame = frame.f_back
    return None
