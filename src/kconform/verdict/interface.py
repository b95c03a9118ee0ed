"""All that the code which calls a kernel asks of the code which knows the right answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import torch

from kconform.results.records import Outcome

if TYPE_CHECKING:
    from kconform.contract.case import Case, Tolerance
    from kconform.results.records import FailedCheck

Tensors = dict[str, torch.Tensor]


class CaseError(Exception):
    """The case or its reference is at fault, so the case says nothing about the kernel."""


@dataclass(frozen=True)
class Signature:
    """Of an output, as the kernel must return it."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    differentiable: bool
    any_integer: bool = False
    """Ids may come in any integer dtype."""


@dataclass(frozen=True)
class Expectation:
    signatures: dict[str, Signature]
    upstream: Tensors
    """The gradient that flows into each differentiable output."""
    differentiated: tuple[str, ...]
    """The operands whose gradients are judged."""
    inputs_hash: str


@dataclass
class Assessment:
    failed: list[FailedCheck] = field(default_factory=list)
    recorded: Outcome = field(default_factory=Outcome)
    """The figures, flags and warnings for the result."""


class Oracle(Protocol):
    """Knows one case's inputs and what is right for them. One serves every layout and every kernel."""

    def arguments(self, other: Case | None = None) -> dict[str, Any]:
        """The case's arguments, or those of another case of the op."""

    def expectation(self) -> Expectation: ...

    def judged(self) -> Tensors:
        """A mask for each result of which only a part is judged."""

    def assess(
        self,
        results: Mapping[str, torch.Tensor | None],
        draws: Sequence[Tensors] = (),
        tolerance: Tolerance | None = None,
        figures: bool = True,
    ) -> Assessment:
        """Judges one call's outputs and gradients. A gradient that never arrived is None.

        `draws` are a random op's outputs for further seeds. Without `figures`, a pass has no metrics.
        """
