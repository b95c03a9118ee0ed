"""An op's contract: its sizes, options, inputs and reference."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch

from kconform.contract.distributions import Distribution, distribution
from kconform.contract.fields import Param, Scalar, Size
from kconform.stream import Stream

Arguments = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class CaseSettings:
    """One case as an op sees it: each size and option is an attribute."""

    def __init__(
        self, settings: Mapping[str, Scalar], dtype: str, values: str = "normal", seed: int = 0
    ) -> None:
        self.__dict__.update(settings)
        self.dtype: torch.dtype = getattr(torch, dtype)
        self.profile: Distribution = distribution(values, dtype)
        self._defining = (settings, values, seed)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the op declares no size or option named {name!r}")

    def stream(self, name: str) -> Stream:
        """The random stream of that name. Operands that must agree draw from the same one."""
        settings, values, seed = self._defining
        # Unset options stay out of the seed, so a new option leaves the older cases' inputs alone.
        settled = sorted(item for item in settings.items() if item[1] and item[1] != "none")
        return Stream(repr((settled, values, seed, name)))


class Op:
    """A reference file holds one, in a variable named `op`. docs/ops.md explains each part."""

    def __init__(
        self,
        name: str,
        *,
        shapes: Mapping[str, Size],
        params: Mapping[str, Param] | None = None,
        outputs: Sequence[str] = ("y",),
        differentiable: Sequence[str] = (),
        overwrites: Sequence[str] = (),
        output_dtypes: Callable[[CaseSettings], Mapping[str, torch.dtype]] = lambda case: {},
        exact: Callable[[CaseSettings], bool] = lambda case: False,
        scratch: Callable[[CaseSettings], int] = lambda case: 0,
        rowwise: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.shapes = dict(shapes)
        self.params = dict(params or {})
        self.outputs = tuple(outputs)
        self.differentiable = tuple(differentiable)
        self.overwrites = tuple(overwrites)
        self.output_dtypes = output_dtypes
        self.exact = exact
        self.scratch = scratch
        self.rowwise = tuple(rowwise)
        self.describe: Callable[[CaseSettings], Arguments]
        self.compute: Callable[..., Any]
        self.rounding_model: Callable[..., Any] | None = None
        self.objection: Callable[[CaseSettings], str | None] = lambda case: None
        self.restate: Callable[..., Mapping[str, torch.Tensor]] | None = None

    def inputs(self, function: Callable[[CaseSettings], Arguments]) -> Callable[[CaseSettings], Arguments]:
        """Register the function that gives a case's arguments, with an `Operand` for each tensor."""
        self.describe = function
        return function

    def reference(self, function: Function) -> Function:
        """Register the op in plain torch. Its signature is the one that kernels follow."""
        self.compute = function
        return function

    def rounding(self, function: Function) -> Function:
        """Register a rounding model: the same op, in the steps that correct kernels take.

        Noisy runs use it in place of the reference. With the noise off, it must equal the reference.
        """
        self.rounding_model = function
        return function

    def constraint(
        self, function: Callable[[CaseSettings], str | None]
    ) -> Callable[[CaseSettings], str | None]:
        """Register a function that says why a case's options do not go together, or gives None."""
        self.objection = function
        return function

    def comparable(self, function: Function) -> Function:
        """Register `function(outputs, **arguments)`, which restates outputs before they are compared.

        It is applied alike to the kernel's and the reference's: to put valid choices into one form,
        or to add an invariant.
        """
        self.restate = function
        return function

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.compute).parameters)

    @cached_property
    def optional(self) -> dict[str, Any]:
        """Each optional argument's default."""
        parameters = inspect.signature(self.compute).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
