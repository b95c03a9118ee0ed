"""Running segments of unequal lengths as a few padded batches."""

from collections.abc import Iterator

import torch
from torch import Tensor


def buckets(*lengths: Tensor) -> Iterator[Tensor]:
    """Indices of the segments whose lengths lie within a factor of four: they share a padded launch."""
    key = torch.zeros_like(lengths[0])
    for length in lengths:
        key = key * 32 + (torch.log2(length + 1.0) / 2).ceil().long()
    for value in key.unique():
        yield (key == value).nonzero().squeeze(1)


def padded_rows(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Each segment's row numbers, padded with row 0, and which of them are real."""
    steps = torch.arange(int(lengths.max()))
    real = steps < lengths[:, None]
    return (starts[:, None] + steps) * real, real


def in_row_order(values: list[Tensor], rows: list[Tensor]) -> Tensor:
    return torch.cat(values)[torch.cat(rows).argsort()]
