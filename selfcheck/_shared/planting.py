"""Turning a correct kernel into one with a fault."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .fused import fused
from .types import Change, Kernel

GITHUB = "https://github.com/"
Misunderstanding = Callable[[Any], Mapping[str, Any]]
"""From a call's true arguments, as attributes, to those that a faulty kernel uses in their place."""


@dataclass(frozen=True)
class Planter:
    """Short ways to add faults to a catalogue. `correct` has the kernel that each op's faults start from."""

    catalogue: Catalogue
    correct: Mapping[str, Kernel]

    def misled(self, op: str, name: str, change: Misunderstanding, **declared: Any) -> None:
        self.catalogue.fault(op, name, **declared)(given(self.correct[op], change))

    def backward_misled(self, op: str, name: str, change: Misunderstanding, **declared: Any) -> None:
        right = self.correct[op]
        self.catalogue.fault(op, name, **declared)(backward_only(right, given(right, change)))

    def reported(self, op: str, name: str, report: str, **declared: Any) -> Callable[[Kernel], Any]:
        """A kernel that repeats a bug report on GitHub: wrong on the report's trigger, and right elsewhere.

        Memory that the real kernel left unwritten holds zeros. A comment that begins with "Modelled" marks
        wrong values that the report does not explain.
        """
        return self.catalogue.fault(op, name, report=GITHUB + report, **declared)


def is_short(case: Any) -> bool:
    """The trigger of a small error that no size makes worse, which loose rules would chase through all."""
    return bool(max(case.shapes.values()) <= 128)


def given(kernel: Kernel, change: Misunderstanding) -> Kernel:
    """`kernel` on other arguments."""
    return lambda **arguments: kernel(**{**arguments, **change(SimpleNamespace(**arguments))})


def misreading(kernel: Kernel, operand: str, change: Change) -> Kernel:
    def changed(true: Any) -> dict[str, Tensor]:
        value = getattr(true, operand)
        return {} if value is None else {operand: with_values(value, change)}

    return given(kernel, changed)


def then(kernel: Kernel, change: Change) -> Kernel:
    """`kernel`, with its first result changed."""

    def changed(**arguments: Any) -> Any:
        results = kernel(**arguments)
        return (change(results[0]), *results[1:]) if isinstance(results, tuple) else change(results)

    return changed


def writing(kernel: Kernel, change: Change) -> Kernel:
    return then(kernel, lambda y: with_values(y, change))


def with_values(x: Tensor, change: Change) -> Tensor:
    """Other values, through which the gradient passes unchanged."""
    return fused(lambda x: (change(x), lambda dx: [dx]), x) if x.requires_grad else change(x)


def with_gradient(x: Tensor, change: Change) -> Tensor:
    return fused(lambda x: (x, lambda dx: [change(dx)]), x) if x is not None and x.requires_grad else x


def gradient_of(kernel: Kernel, operand: str, change: Change) -> Kernel:
    return given(kernel, lambda true: {operand: with_gradient(getattr(true, operand), change)})


def backward_only(right: Kernel, wrong: Kernel) -> Kernel:
    """The values of one kernel with the gradients of the other."""

    def kernel(**arguments: Any) -> Any:
        results = right(**arguments)
        first = (results[0] if isinstance(results, tuple) else results).detach()
        return then(wrong, lambda y: with_values(y, lambda y: first))(**arguments)

    return kernel


def _from(axis: int, start: int) -> tuple[Any, ...]:
    rest = slice(start, None)
    return (..., rest, *[slice(None)] * (-1 - axis)) if axis < 0 else (*[slice(None)] * axis, rest)


def unwritten_from(axis: int, start: int, y: Tensor) -> Tensor:
    """y with what fresh memory holds from `start` on."""
    y, where = y.clone(), _from(axis, start)
    y[where] = torch.empty_like(y[where])
    return y


def zero_tail(axis: int, tile: int, x: Tensor) -> Tensor:
    x = x.clone()
    x[_from(axis, x.shape[axis] // tile * tile)] = 0
    return x


def without_low_bits(x: Tensor, bits: int) -> Tensor:
    """float32 values, cut off toward zero."""
    return (x.float().view(torch.int32) & -(1 << bits)).view(torch.float32)


def program_key(*tensors: Tensor, **options: Any) -> str:
    """What a cache of compiled programs tells calls apart by: shapes, dtypes and options."""
    described = {name: getattr(value, "shape", value) for name, value in sorted(options.items())}
    return repr(([(x.shape, x.dtype) for x in tensors], described))
