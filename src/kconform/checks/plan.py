"""How a kernel is to be called for one case, and where."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from kconform.backend import Kernel
from kconform.checks.copies import Copies
from kconform.checks.device import Device
from kconform.contract.layouts import EXPANDED

if TYPE_CHECKING:
    from kconform.contract.batch import Batch
    from kconform.contract.case import Case, Tolerance

Repeat = Literal["always", "after a pass", "never"]


@dataclass(frozen=True)
class CallPlan:
    """Plain data: all that the calls need to know of the op and the case."""

    outputs: tuple[str, ...]
    opt_in: frozenset[str] = frozenset()
    layouts: Mapping[str, str] = field(default_factory=dict)
    copies: Copies = field(default_factory=Copies)
    overwrites: tuple[str, ...] = ()
    updates: tuple[str, ...] = ()
    differentiable: tuple[str, ...] = ()
    """The operands that require grad. Without any, there is no backward."""
    other: Case | None = None
    """The case whose values go into the calls that are not judged."""
    earlier_calls: int = 0
    promises: tuple[str, ...] = ()
    nan_rows: bool = False
    batch: Batch | None = None
    reseeded: Case | None = None
    """The case whose values a graph is captured on."""
    output_bytes: tuple[int, ...] = ()
    """Known only on a device, whose memory is poisoned by size."""
    draws: int = 0
    tolerance: Tolerance | None = None
    repeat: Repeat = "always"
    figures: bool = True
    """Without them a pass carries no metrics, which saves time."""

    def for_other_rows(self) -> CallPlan:
        """For a forward on changed rows, which are neither copies nor expanded."""
        layouts = {name: each for name, each in self.layouts.items() if each not in EXPANDED}
        return replace(self, differentiable=(), copies=Copies(), layouts=layouts)

    def as_declared_by(self, kernel: Kernel) -> CallPlan:
        differentiable = self.differentiable if kernel.backward else ()
        return replace(self, overwrites=(*self.overwrites, *kernel.overwrites), differentiable=differentiable)


@dataclass(frozen=True)
class Site:
    """The device and the process in which a kernel runs."""

    device: Device = field(default_factory=Device)
    watch: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Entered while the kernel's code runs, with "forward" or "backward"."""
    printed: Callable[[], str] = str
    """Gives what the process has printed during this case."""
    no_fallback: bool = False
    promises: tuple[str, ...] = ()
    """Those that every kernel is held to."""
    host_ops: frozenset[str] = frozenset()
    """The ATen ops that fell back to the CPU during set-up, and will do so again without a warning."""
    too_large: Callable[[BaseException], str | None] = lambda error: None
    """Says why an error is the machine's fault and not the kernel's, if it is."""

    @property
    def forbids_fallback(self) -> bool:
        """What the host computed is never a device's result, so there a warning of it always fails."""
        return self.no_fallback or self.device.module is not None
