"""Planting faults in options that were added to a released op, which reach only kernels that name them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

from kconform.selfcheck import Catalogue

from .common_faults import among_other_calls
from .planting import GITHUB, Misunderstanding, backward_only, given
from .types import Kernel

Trigger = Callable[[Any], object]


@dataclass(frozen=True)
class OptionFaults:
    """The faulty kernels take what `correct` takes. `report` is an address on GitHub."""

    catalogue: Catalogue
    op: str
    correct: Kernel

    def add(self, name: str, kernel: Kernel, when: Trigger, report: str = "", **declared: Any) -> None:
        named = wraps(self.correct)(lambda **arguments: kernel(**arguments))
        self.catalogue.fault(self.op, name, when=when, report=report and GITHUB + report, **declared)(named)

    def misled(self, name: str, change: Misunderstanding, when: Trigger, **declared: Any) -> None:
        self.add(name, given(self.correct, change), when, **declared)

    def fixed(self, name: str, values: Mapping[str, Any], when: Trigger, **declared: Any) -> None:
        """The kernel uses those values, whatever it is given."""
        self.misled(name, lambda true: values, when, **declared)

    def fixed_in_backward(self, name: str, values: Mapping[str, Any], when: Trigger) -> None:
        self.add(name, backward_only(self.correct, given(self.correct, lambda true: values)), when)

    def stale(self, option: str, operand: str, when: Trigger) -> None:
        plans: dict[object, Any] = {}
        self.misled(
            f"a plan cached by shape keeps its first {option}",
            lambda true: {option: plans.setdefault(getattr(true, operand).shape, getattr(true, option))},
            lambda case: among_other_calls(case) and when(case),
            reset=plans.clear,
        )
