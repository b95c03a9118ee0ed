"""Which parts of a call belong to each entry of its batch, so that the entries can form other batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Names are of operands or outputs. Other operands are shared, and other outputs are not compared."""

    rows: Sequence[str] = ()
    """Each has a slice for each entry."""
    packed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """From an operand that holds where sequences end, to those that are packed by it."""
    axis: int = 0
    axes: int = 1
    """How many axes, from `axis` on, count the entries together, as batch and sequence count tokens."""
    distinct: bool = False
    """No entry may come twice, as where each updates a state of its own."""
    grouped_by: str | None = None
    """The operand that counts the entries of each group. Groups stay in their order."""

    def count(self, arguments: Mapping[str, Any]) -> int:
        if self.packed:
            return len(arguments[next(iter(self.packed))]) - 1
        first: Tensor = next(arguments[name] for name in self.rows if arguments.get(name) is not None)
        return self.entries(first).shape[0] if first.dim() > self.axis else 0

    def entries(self, tensor: Tensor) -> Tensor:
        """With one entry in each slice of the first axis. Of a dense tensor, it is a view."""
        return tensor.flatten(self.axis, self.axis + self.axes - 1).movedim(self.axis, 0)

    def _picked(self, tensor: Tensor, index: Tensor) -> Tensor:
        picked = self.entries(tensor)[index].movedim(0, self.axis)
        return picked.reshape(
            *picked.shape[: self.axis + 1], *[1] * (self.axes - 1), *picked.shape[self.axis + 1 :]
        )

    def ordered(self, picks: Tensor) -> Tensor:
        return picks.sort().values if self.grouped_by else picks

    def taken(
        self, tensors: Mapping[str, Any], picks: Tensor, arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Those of `tensors` that belong to entries, for the picked entries of the call with `arguments`."""
        indices = dict.fromkeys(self.rows, picks)
        for bounds, names in self.packed.items():
            ends = arguments[bounds].long()
            counts = ends.diff()[picks]
            shifts = ends[picks] - (counts.cumsum(0) - counts)
            indices |= dict.fromkeys(
                names, torch.arange(int(counts.sum())) + shifts.repeat_interleave(counts)
            )
        return {
            name: self._picked(tensors[name], index)
            for name, index in indices.items()
            if tensors.get(name) is not None
        }

    def arguments(self, arguments: Mapping[str, Any], picks: Tensor) -> dict[str, Any]:
        """Of the call with only the picked entries, in that order."""
        changed = self.taken(arguments, picks, arguments)
        for bounds in self.packed:
            ends = arguments[bounds]
            changed[bounds] = torch.cat([ends[:1], ends.diff()[picks].cumsum(0).to(ends.dtype)])
        if self.grouped_by:
            sizes = arguments[self.grouped_by]
            groups = torch.arange(len(sizes)).repeat_interleave(sizes)
            changed[self.grouped_by] = groups[picks].bincount(minlength=len(sizes)).to(sizes.dtype)
        return {**arguments, **changed}
