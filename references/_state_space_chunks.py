"""The state space recurrence as matrix products over chunks of tokens, which is how kernels compute it."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import in_float32

_LONGEST_CHUNK = 32


def chunk_length(tokens: int, sequences: int) -> int:
    """Every sequence is padded to whole chunks, so short sequences get short chunks."""
    return min(_LONGEST_CHUNK, tokens // sequences + 1)


def read(c: Tensor, rows: Tensor) -> Tensor:
    return c @ rows.mT


def in_chunks(
    drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, cu_seqlens: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    lengths = cu_seqlens.diff().long()
    length = chunk_length(len(drive), len(lengths))
    # An empty sequence gets a chunk of padding, which hands its state on.
    counts = (lengths + length - 1).div(length, rounding_mode="floor").clamp_min(1)
    shifts = (counts.cumsum(0) - counts) * length - cu_seqlens[:-1]
    places = torch.arange(len(drive)) + shifts.repeat_interleave(lengths)

    def chunked(packed: Tensor) -> Tensor:
        padded = packed.new_zeros(int(counts.sum()) * length, *packed.shape[1:])
        chunks: Tensor = padded.index_put((places,), packed).unflatten(0, (-1, length))
        return chunks.transpose(1, 2).contiguous()

    drive, log_decay, b, c = map(chunked, (drive, log_decay[..., None], b, c))
    with in_float32():
        total = log_decay.cumsum(-2)
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        between = (total - total.mT).masked_fill(future, -math.inf).exp()
        from_start = total.exp()
    added = drive.mT @ (b * between[..., -1, :, None])
    starts, final_state = pass_states(added, from_start[..., -1:, :], counts, initial_state)
    y = (read(c, b) * between) @ drive + read(c, starts) * from_start
    return y.transpose(1, 2).flatten(0, 1).index_select(0, places), final_state


@in_float32()
def pass_states(added: Tensor, decay: Tensor, counts: Tensor, initial: Tensor) -> tuple[Tensor, Tensor]:
    """The state before each chunk, and after each sequence. Each round looks twice as far back."""

    def earlier(values: Tensor, chunks: int) -> Tensor:
        return F.pad(values, (0, 0, 0, 0, 0, 0, chunks, -chunks))

    last = counts.cumsum(0) - 1
    first = last + 1 - counts
    ends = added + decay * torch.zeros_like(added).index_put((first,), initial)
    decay = decay.index_put((first,), decay.new_zeros(()))
    for doubling in range((int(counts.max()) - 1).bit_length()):
        ends = ends + decay * earlier(ends, 1 << doubling)
        decay = decay * earlier(decay, 1 << doubling)
    return earlier(ends, 1).index_put((first,), initial), ends.index_select(0, last)
