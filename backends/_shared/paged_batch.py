"""From packed queries and a paged cache to a padded batch, for a library that has no paged kernel."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .sdpa_conversion import Window


class PagedBatch:
    def __init__(
        self, block: int, block_table: Tensor, cu_seqlens_q: Tensor, seq_lens: Tensor, window: Window
    ) -> None:
        device = seq_lens.device
        self.counts = cu_seqlens_q[1:] - cu_seqlens_q[:-1]
        self.contexts = (seq_lens - self.counts)[:, None]
        self.table = block_table[:, : math.ceil(int(seq_lens.max()) / block)]

        step = torch.arange(int(self.counts.max()), device=device)
        self.positions = self.contexts + step
        """[B,Sq]: each query's place among its sequence's keys."""
        self.real = step < self.counts[:, None]
        self._rows = (cu_seqlens_q[:-1, None] + step) * self.real

        self.key = torch.arange(self.table.shape[1] * block, device=device)
        self.used = self.key < seq_lens[:, None]
        """[B,Sk]: the keys that some query sees. The others may be NaN."""
        if window is not None and window[0] != -1:
            self.used &= self.key >= self.contexts - window[0]

    def padded(self, q: Tensor) -> Tensor:
        """[T,H,D] as [B,Sq,H,D]. Indexing with `real` packs it again."""
        return q[self._rows]
