"""Keys that take much of the weight, at the places where kernels lose or repeat a key.

Among thousands of ordinary keys, one more or less is within 16-bit rounding.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

from torch import Tensor

from kconform.contract import Operand, Stream

_LEAST_SPLIT = 64


def of_sequences(position: Tensor, lengths: Tensor, *boundaries: Tensor) -> Tensor:
    """[B,S]: each sequence's ends, and both sides of each boundary [B] and of a few likely splits."""
    split = max(_LEAST_SPLIT, 1 << (len(position) // 8).bit_length())
    marked = ((position + 1) % split < 2) | (position == lengths[:, None] - 1)
    for boundary in boundaries:
        marked = marked | (position == boundary[:, None]) | (position == boundary[:, None] - 1)
    return marked


def planted(
    q: Operand, k: Operand, marked: Callable[[], Tensor], keys: int, scale: float, key_size: float = 1.0
) -> tuple[Operand, Operand]:
    """Through the last channel, each marked key gets about a fifth of the weight of `keys` ordinary ones.

    `marked()` is a mask of k's first axes. `key_size` is how many times larger keys are than queries.
    """
    # Near log(keys), without a logarithm, whose last bits differ among machines.
    lift = max(1.0, 0.7 * keys.bit_length() - 1.5)
    factor = math.sqrt(lift / (scale * key_size))

    def with_last_channel(operand: Operand, channel: Callable[[int], Tensor | float]) -> Operand:
        def edit(values: Tensor, stream: Stream) -> Tensor:
            values = operand.edit(values, stream) if operand.edit else values
            values[..., -1] = channel(values.dim() - 1)
            return values

        return dataclasses.replace(operand, edit=edit)

    def of_keys(axes: int) -> Tensor:
        mask = marked()
        return mask[(..., *[None] * (axes - mask.dim()))] * (factor * key_size)

    return with_last_channel(q, lambda axes: factor), with_last_channel(k, of_keys)
