"""Cases with `copies`: the kernel gets one block of rows many times over, and one small reference serves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from kconform.contract.layouts import GRADIENT, UPSTREAM
from kconform.raw import same_bits

Results = Mapping[str, torch.Tensor | None]


@dataclass(frozen=True)
class Copies:
    count: int = 1
    rowwise: tuple[str, ...] = ()
    """The operands that are repeated along their first axis. Every output is, too."""

    def of(self, operand: str) -> int:
        return self.count if operand == UPSTREAM or operand in self.rowwise else 1

    def repeated(self, operand: str, values: torch.Tensor) -> torch.Tensor:
        count = self.of(operand)
        return values if count == 1 else values.expand(count, *values.shape).flatten(0, 1)

    def output_shape(self, shape: Sequence[int]) -> list[int]:
        return [size * (1 if axis else self.count) for axis, size in enumerate(shape)]

    def to_judge(self, results: Results) -> list[tuple[str, Results]]:
        """The first copy and the one least like it, each with a prefix for its messages."""
        if self.count == 1:
            return [("", results)]
        # A weight's gradient sums over all copies, which the reference knows nothing of.
        blocks = {
            name: None if result is None else result.unflatten(0, (self.count, -1))
            for name, result in results.items()
            if not name.startswith(GRADIENT) or name.removeprefix(GRADIENT) in self.rowwise
        }
        oddest = _oddest([each for each in blocks.values() if each is not None])
        return [
            (
                f"in copy {index + 1} of {self.count}, ",
                {name: None if each is None else each[index].clone() for name, each in blocks.items()},
            )
            for index in dict.fromkeys([oddest, 0])
        ]


def _oddest(results: Sequence[torch.Tensor]) -> int:
    """The copy that differs most from the first one; 0 if all are alike."""
    furthest, oddest = 0.0, 0
    for blocks in results:
        first = blocks[0].double()
        typical = first.abs() + first.abs().mean() + torch.finfo(torch.float32).tiny
        for index in range(1, len(blocks)):
            if not same_bits(blocks[index], blocks[0]):
                distances = (blocks[index].double() - first).abs() / typical
                if (distance := float(distances.nan_to_num(torch.inf).max())) > furthest or not oddest:
                    furthest, oddest = distance, index
    return oddest
