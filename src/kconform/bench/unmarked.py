"""Finding the copies and waits that an adapter makes outside `conversion()`, and that its time includes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from kconform.backend import SUITE_PACKAGE, Kernel, Unsupported
from kconform.checks.call import Call
from kconform.checks.fallback import FallbackWatch
from kconform.checks.plan import CallPlan, Site
from kconform.checks.signature import Finding

_CONVERTING = frozenset(
    {"contiguous", "clone", "copy_", "reshape", "flatten", "cat", "stack", "repeat", "repeat_interleave"}
    | {"to", "type", "type_as", "float", "double", "half", "bfloat16", "int", "long", "cpu", "tolist", "item"}
)
_MOST_LISTED = 5


class _Watch(FallbackWatch):
    """Notes the adapter's own calls of those functions, where they do any work.

    ATen's ops alone cannot tell: torch's functions and a library's make copies too, as part of their cost.
    """

    def __init__(self, site: Site, kernel: Kernel) -> None:
        super().__init__(site, kernel)
        self.seen: dict[str, None] = {}
        # One of them may be the very function that is timed.
        self._converting = _CONVERTING - {kernel.calls.rpartition(".")[2]}
        self._open: tuple[FrameType, str] | None = None

    def ignore_compile_internals(self) -> bool:  # type: ignore[override]
        return True

    def follow(self, frame: FrameType, event: str, function: Any) -> None:
        if event.startswith("c_") and frame.f_globals.get("__name__", "").startswith(SUITE_PACKAGE):
            is_conversion = event == "c_call" and function.__name__ in self._converting
            self._open = (frame, function.__name__) if is_conversion else None

    def _note(self, func: Any, given: list[torch.Tensor], made: list[torch.Tensor]) -> None:
        if self._open and (made or self._site.device.module):
            frame, name = self._open
            self.seen[f"{name}() at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] = None


def unmarked_conversions(
    kernel: Kernel, plan: CallPlan, site: Site, arguments: Mapping[str, Any]
) -> list[str]:
    """From a forward that is not timed. The copies of a composed kernel are steps of its own."""
    if kernel.composed:
        return []
    watch = _Watch(site, kernel)
    call = Call(replace(kernel, function=kernel.launch or kernel.function), plan, site, watch).load(arguments)
    with suppress(Finding, Unsupported):
        if kernel.prepare:
            call.beside(kernel.prepare)
        sys.setprofile(watch.follow)
        try:
            call.forward()
        finally:
            sys.setprofile(None)
    return list(watch.seen)[:_MOST_LISTED]
