"""One step of the gated delta rule on a pool of states, for libraries that take a dense batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torch import Tensor


def on_pool(
    step: Callable[..., tuple[Tensor, Tensor]], rows: Sequence[Tensor], states: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    """`step(*rows, state)` gets each row as a sequence of one token. Padding rows run too, as in a graph."""
    slots = slots.long()
    y, new = step(*(each[:, None] for each in rows), states[slots])
    real = slots != -1
    states[slots[real]] = new[real]
    return y[:, 0], states
