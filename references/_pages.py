"""Sequences in a paged cache: their lengths, their block table, and which slots hold what."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Integer, Operand, Param, Stream

PARAMS: dict[str, Param] = {
    # shared: every sequence starts with pages of the longest. ordered: runs of consecutive ids.
    "pages": Choice(("shuffled", "shared", "ordered"), "shuffled"),
    # Columns of the block table that even the longest sequence does not use.
    "spare_pages": Integer(0, minimum=0, maximum=1 << 16),
}

_TILES = (64, 128, 32, 256, 16, 512, 1024, 2048, 4096)


def edge_lengths(count: int, longest: int, block: int) -> Tensor:
    """The longest, then lengths on and around the edges of pages and of the usual tiles."""
    edges = dict.fromkeys(edge + step for edge in (block, *_TILES, 2 * block) for step in (0, 1, -1))
    lengths = [longest, *(each for each in edges if 0 < each < longest)]
    return torch.tensor(lengths)[torch.arange(count) % len(lengths)]


@dataclass(frozen=True)
class Pages:
    """Like an operand, it makes no tensor until one is asked for."""

    case: CaseSettings
    sequences: int
    longest: int
    lengths: Callable[[], Tensor]

    @property
    def _columns(self) -> int:
        return max(1, math.ceil(self.longest / self.case.block))

    @property
    def pool(self) -> tuple[int, int]:
        """The cache's first two axes. Two pages belong to no sequence."""
        return self.sequences * self._columns + 2, self.case.block

    def block_table(self) -> Built:
        shape = (self.sequences, self._columns + self.case.spare_pages)
        return Built(shape, lambda stream: self._table, dtype=torch.int32, expandable=False)

    def seq_lens(self) -> Built:
        return Built((self.sequences,), lambda stream: self.lengths(), dtype=torch.int32, expandable=False)

    @cached_property
    def _table(self) -> Tensor:
        case, row, column = self.case, torch.arange(self.sequences)[:, None], torch.arange(self._columns)
        blocks = self.pool[0]
        ids = torch.arange(blocks) if case.pages == "ordered" else case.stream("pages").permutation(blocks)
        table = ids[:-2].view(self.sequences, self._columns)
        if case.pages == "ordered" and self._columns > 3:
            # Every other row only looks consecutive from its ends: its second page lies in another's run.
            table[1::2, 1] = table[1::2, 1].roll(1)
        if case.pages == "shared" and self.sequences:
            lengths = self.lengths()[:, None]
            whole, donor = lengths // case.block, table[lengths.argmax()]
            table = torch.where(column < whole.where(row % 2 == 0, (whole + 1) // 2), donor, table)
            # An unused entry may also name a page that is in use.
            table = table.where(column * case.block < lengths, donor[0])
        return torch.cat([table, ids[-1].expand(self.sequences, case.spare_pages)], 1)

    def slots(self, chosen: Callable[[Tensor], Tensor]) -> Tensor:
        """A mask of the pool. `chosen` maps positions [S] to a mask [B,S] of the sequences' tokens."""
        position, block = torch.arange(self.longest), self.case.block
        slot = self._table[:, position // block] * block + position % block
        mask = torch.zeros(math.prod(self.pool), dtype=torch.bool)
        mask[slot[chosen(position) & (position < self.lengths()[:, None])]] = True
        return mask.view(self.pool)


def nan_outside(used: Callable[[], Tensor], cache: Operand) -> Operand:
    """`used()` is a mask of the cache's first axes."""

    def edit(values: Tensor, stream: Stream) -> Tensor:
        values, mask = cache.edit(values, stream) if cache.edit else values, used()
        return values.where(mask[(..., *[None] * (values.dim() - mask.dim()))], math.nan)

    return dataclasses.replace(cache, edit=edit, expandable=False)


def within_lengths(block_table: Tensor, seq_lens: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """The table without the columns that no sequence uses, and the positions that the rest can hold."""
    columns = math.ceil(max(seq_lens.tolist(), default=0) / block)
    return block_table[:, :columns], torch.arange(columns * block)
