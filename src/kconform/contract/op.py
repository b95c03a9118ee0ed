"""An op's contract: its sizes, options, inputs and reference, and how its results are judged."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch

from kconform.contract.batch import Batch
from kconform.contract.distributions import Distribution, distribution
from kconform.contract.fields import Param, Scalar, Size
from kconform.contract.work import Work
from kconform.dtypes import DTYPES, dtype_names
from kconform.stream import Stream

Arguments = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CHOSEN = "chosen"
"""The argument through which a reference gets the kernel's own choice."""


class CaseSettings:
    """One case as an op sees it: each size and option is an attribute."""

    def __init__(
        self,
        settings: Mapping[str, Scalar],
        dtype: str,
        values: str = "normal",
        seed: int = 0,
        run_seed: int | None = None,
        copies: int = 1,
    ) -> None:
        self.copies = copies
        self.__dict__.update(settings)
        self.dtype: torch.dtype = getattr(torch, dtype)
        self.profile: Distribution = distribution(values, dtype)
        self._defining = (settings, values, seed if run_seed is None else (seed, run_seed))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the op declares no size or option named {name!r}")

    def stream(self, name: str) -> Stream:
        """The random stream of that name. Operands that must agree draw from the same one."""
        settings, values, seed = self._defining
        # Unset options stay out of the seed, so a new option leaves the older cases' inputs alone.
        settled = sorted(item for item in settings.items() if _is_set(item[1]))
        return Stream(repr((settled, values, seed, name)))


Axes = CaseSettings
"""Its name in release 0.1."""


def _is_set(value: Scalar) -> bool:
    return bool(value) and value != "none"


@dataclass(frozen=True)
class OwnJudge:
    function: Callable[..., str | None]
    instead_of: tuple[str, ...]
    draws: int


class Op:
    """A reference file holds one, in a variable named `op`. docs/op-api.md explains each part."""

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
        exact: Callable[[CaseSettings], bool | Collection[str]] = lambda case: False,
        scratch: Callable[[CaseSettings], int] = lambda case: 0,
        rowwise: Sequence[str] = (),
        dtypes: Iterable[object] = DTYPES,
        ids: Sequence[str] = (),
        updates: Sequence[str] = (),
        nonfinite: Sequence[str] = (),
        opt_in: Sequence[str] = (),
        family: str = "",
        optional_outputs: Mapping[str, str] | None = None,
        has_backward: Callable[[CaseSettings], bool] = lambda case: True,
        sums_products: bool = False,
        batch: Batch | Callable[[CaseSettings], Batch | None] | None = None,
        batch_axes: Callable[[CaseSettings], int] = lambda case: 1,
    ) -> None:
        self.name = name
        self.family = family
        self.shapes = dict(shapes)
        self.params = dict(params or {})
        self.outputs = tuple(outputs)
        self.differentiable = tuple(differentiable)
        self.has_backward = has_backward
        self.overwrites = (*overwrites, *updates)
        self.output_dtypes = output_dtypes
        self.exact = exact
        self.sums_products = sums_products
        """Whether it only adds up products of its first operand with the others, and so can be exact."""
        self.scratch = scratch
        self.rowwise = tuple(rowwise)
        self._batch, self._batch_axes = batch, batch_axes
        self.dtypes = dtype_names(dtypes)
        self.ids = self._among_outputs("ids", ids)
        self.updates = self._among_outputs("updates", updates)
        self.optional_outputs = dict(optional_outputs or {})
        """For each output that is not always there, the argument that asks for it."""
        self._among_outputs("optional_outputs", list(self.optional_outputs))
        self.nonfinite = tuple(nonfinite)
        self.opt_in = frozenset(opt_in)
        for option in self.opt_in & self.params.keys():
            if self.params[option].required or _is_set(self.params[option].default):
                raise ValueError(f"opt_in: {option} must be off by default, or older cases' inputs change")
        self.is_standard = False
        """Whether it ships with kconform. A gap in the noise model is then an error, not a warning."""
        self.describe: Callable[[CaseSettings], Arguments]
        self.compute: Callable[..., Any]
        self.objection: Callable[[CaseSettings], str | None] = lambda case: None
        self.rounding_model: Callable[..., Any] | None = None
        self.cancelling_sizes: Callable[..., Mapping[str, torch.Tensor]] | None = None
        self.restate: Callable[..., Mapping[str, torch.Tensor]] | None = None
        self.masks: Callable[..., Mapping[str, torch.Tensor]] | None = None
        self.gradient_masks: Callable[..., Mapping[str, torch.Tensor]] | None = None
        self.own_judge: OwnJudge | None = None
        self.read_choice: Callable[..., torch.Tensor] | None = None
        self.stated_work: Callable[..., Work] = lambda **arguments: Work()

    def _among_outputs(self, what: str, names: Sequence[str]) -> tuple[str, ...]:
        if strangers := [name for name in names if name not in self.outputs]:
            raise ValueError(f"{what}: {strangers[0]!r} is not among the outputs {self.outputs}")
        return tuple(names)

    def outputs_for(self, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        """The outputs of a call with these arguments."""
        asking = self.optional_outputs
        return tuple(name for name in self.outputs if name not in asking or arguments.get(asking[name]))

    def batch_of(self, case: CaseSettings) -> Batch | None:
        """None if the case has no entries that are independent of each other."""
        if self._batch is not None:
            return self._batch if isinstance(self._batch, Batch) else self._batch(case)
        twice = copy.copy(case)
        twice.copies = 2
        is_random = self.own_judge and self.own_judge.draws
        return (
            Batch((*self.rowwise, *self.outputs), axes=self._batch_axes(case))
            if self.rowwise and not is_random and not self.objection(twice)
            else None
        )

    def inputs(self, function: Function) -> Function:
        """Register `function(case)`, which gives the arguments, with an `Operand` for each tensor."""
        self.describe = function
        return function

    def reference(self, function: Function) -> Function:
        """Register the op in plain torch. Its signature is the one that kernels follow."""
        self.compute = function
        return function

    def constraint(self, function: Function) -> Function:
        """Register `function(case)`, which says why the options do not go together, or gives None."""
        self.objection = function
        return function

    def rounding(self, function: Function) -> Function:
        """Register a rounding model: the same op, in the steps that correct kernels take.

        Noisy runs use it in place of the reference. With the noise off, it must equal the reference.
        """
        self.rounding_model = function
        return function

    def cancellation(self, function: Function) -> Function:
        """Register `function(results, **arguments)`, which gives some results the size of their terms.

        A result that is zero by structure in the reference may be a difference of such terms in a
        correct kernel. It is then allowed one rounding error of that size.
        """
        self.cancelling_sizes = function
        return function

    def comparable(self, function: Function) -> Function:
        """Register `function(outputs, **arguments)`, which restates outputs before they are compared.

        It is applied alike to the kernel's and the reference's: to put valid choices into one form,
        or to add an invariant.
        """
        self.restate = function
        return function

    def judged(self, function: Function) -> Function:
        """Register `function(**arguments)`, which gives some results a mask: False is not judged."""
        self.masks = function
        return function

    def judged_gradients(self, function: Function) -> Function:
        """As `judged`, for gradients alone. The upstream gradient stays whole, and so may be expanded."""
        self.gradient_masks = function
        return function

    def judge(self, *, instead_of: Sequence[str] = (), draws: int = 0) -> Callable[[Function], Function]:
        """Register `function(outputs, **arguments)`, which says what is wrong with them, or gives None.

        The outputs in `instead_of` are not compared with the reference's. With `draws`, the kernel is
        called with that many values of its `seed`, and each output gains a first axis of that length.
        """
        names = self._among_outputs("instead_of", instead_of)

        def register(function: Function) -> Function:
            self.own_judge = OwnJudge(function, names, draws)
            return function

        return register

    def choice(self, function: Function) -> Function:
        """Register `function(outputs, **arguments)`, which reads what the kernel chose from its outputs.

        The reference gets that tensor as `chosen`, and so gives what follows from the kernel's choice.
        """
        self.read_choice = function
        return function

    def work(self, function: Function) -> Function:
        """Register `function(**arguments)`, which gives the `Work` of a call, for `kconform bench`."""
        self.stated_work = function
        return function

    @property
    def has_own_functions(self) -> bool:
        """Whether it has a say in its verdict."""
        return any((self.restate, self.masks, self.gradient_masks, self.own_judge, self.read_choice))

    def group_size(self, sizes: Mapping[str, int]) -> int:
        """How many ranks perform a case of these sizes together; 0 for an op with no process group."""
        return 0

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.compute).parameters.values()
        return [each for each in parameters if not (self.read_choice and each.name == CHOSEN)]

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return tuple(each.name for each in self._parameters)

    @cached_property
    def optional(self) -> dict[str, Any]:
        """Each optional argument's default."""
        return {each.name: each.default for each in self._parameters if each.default is not each.empty}
