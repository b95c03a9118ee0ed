"""Faults that any kernel can have, but whose place and size depend on the op."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .planting import (
    given,
    gradient_of,
    is_short,
    misreading,
    unwritten_from,
    with_gradient,
    writing,
    zero_tail,
)
from .tensors import through
from .types import Kernel


def over(size: str, limit: int, tile: int = 0) -> Callable[[Any], bool]:
    """Whether that size is past the limit and, given a tile, ends inside one."""
    return lambda case: getattr(case, size) > limit and not (tile and getattr(case, size) % tile == 0)


def among_other_calls(case: Any) -> bool:
    return case.after is not None


@dataclass(frozen=True)
class CommonFaults:
    """`size` is the name of one of the op's sizes, and `axis` is its place in the tensor."""

    catalogue: Catalogue
    correct: Mapping[str, Kernel]

    def grid_ends(self, op: str, size: str, axis: int, reach: int, report: str = "") -> None:
        name = f"nothing is written past {size} {reach}"
        self.catalogue.fault(op, name, when=over(size, reach), report=report)(
            writing(self.correct[op], partial(unwritten_from, axis, reach))
        )

    def tail_unread(self, op: str, operand: str, size: str, axis: int, limit: int) -> None:
        name = f"past {size} {limit}, the last part-filled vector of {operand} is not read"
        self.catalogue.fault(op, name, when=over(size, limit, 8))(
            misreading(self.correct[op], operand, partial(zero_tail, axis, 8))
        )

    def gradient_tail_unwritten(self, op: str, operand: str, size: str, axis: int, limit: int) -> None:
        name = f"past {size} {limit}, the last part-filled tile of grad {operand} stays zero"
        self.catalogue.fault(op, name, when=over(size, limit, 32))(
            gradient_of(self.correct[op], operand, partial(zero_tail, axis, 32))
        )

    def own_path_is_short(self, op: str, size: str, special: int) -> None:
        name = f"the path for {size} {special} skips the last channel"
        self.catalogue.fault(op, name, when=lambda case: getattr(case, size) == special)(
            writing(self.correct[op], partial(unwritten_from, -1, special - 1))
        )

    def operand_through_float16(self, op: str, operand: str) -> None:
        name = f"{operand} passes through float16"
        self.catalogue.fault(op, name, when=is_short, dtypes=["float32", "bfloat16"])(
            misreading(self.correct[op], operand, through(torch.float16))
        )

    def gradient_through_float16(self, op: str, operand: str) -> None:
        name = f"grad {operand} passes through float16"
        self.catalogue.fault(op, name, when=is_short, dtypes=["float32", "bfloat16"])(
            gradient_of(self.correct[op], operand, through(torch.float16))
        )

    def result_through_bfloat16(self, op: str) -> None:
        name = "the result passes through bfloat16"
        self.catalogue.fault(op, name, when=is_short, dtypes=["float32", "float16"])(
            writing(self.correct[op], through(torch.bfloat16))
        )

    def stale_options(self, op: str, operand: str, *options: str) -> None:
        """A plan is cached by the shape of `operand`."""
        plans: dict[object, dict[str, Any]] = {}

        def planned(true: Any) -> dict[str, Any]:
            shape = getattr(true, operand).shape
            return plans.setdefault(shape, {name: getattr(true, name) for name in options})

        name = f"a plan cached by shape keeps its first {' and '.join(options)}"
        self.catalogue.fault(op, name, when=among_other_calls, reset=plans.clear)(
            given(self.correct[op], planned)
        )

    def uncleared_gradient(self, op: str, operand: str) -> None:
        totals: dict[object, Tensor] = {}

        def added(gradient: Tensor) -> Tensor:
            return totals.setdefault(gradient.shape, torch.zeros_like(gradient)).add_(gradient).clone()

        self.catalogue.fault(
            op, f"the accumulator of grad {operand} is zeroed only once", reset=totals.clear
        )(given(self.correct[op], lambda true: {operand: with_gradient(getattr(true, operand), added)}))
