"""From each op's arguments to one padded batch, which any core can attend to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._shared.ragged import padded_rows
from .._shared.types import Kernel, Pair
from ..attention.ops import slots_of
from ..attention.scores import Scoring


@dataclass(frozen=True)
class Launch:
    q: Tensor
    """[B,H,Sq,D], in the case's dtype."""
    k: Tensor
    """[B,H,Sk,D] in float32, as is v. They hold codes if they have scales, and zeros where unused."""
    v: Tensor
    scoring: Scoring
    sinks: Tensor | None = None
    k_scale: Tensor | float = 1.0
    v_scale: Tensor | float = 1.0

    @property
    def sink_scores(self) -> Tensor:
        """[B,H,Sq,1], -inf without sinks."""
        sinks = torch.tensor([-torch.inf]) if self.sinks is None else self.sinks
        return sinks[:, None, None].expand(*self.q.shape[:-1], 1)

    def scores(self) -> Tensor:
        return self.scoring.all_scores(self.q.float(), self.k * self.k_scale)[0]


Core = Callable[[Launch], Pair]
"""Gives the result [B,H,Sq,Dv] and the log-sum-exp [B,H,Sq,1]. It gets at least one query and one slot."""


def _gathered(cache: Tensor, block_table: Tensor, live: Tensor) -> Tensor:
    """[B,S,...] in float32. Only the live slots are read."""
    rows = torch.zeros(*live.shape, *cache.shape[2:])
    rows[live] = cache[slots_of(block_table, cache.shape[1], *live.nonzero().unbind(1))].float()
    return rows


def _positions(seq_lens: Tensor) -> Tensor:
    return torch.arange(max([1, *seq_lens.tolist()]))


def prefill(core: Core) -> Kernel:
    def kernel(
        q: Tensor,
        k_cache: Tensor,
        v_cache: Tensor,
        block_table: Tensor,
        cu_seqlens_q: Tensor,
        seq_lens: Tensor,
        sinks: Tensor | None = None,
        k_scale: Tensor | None = None,
        v_scale: Tensor | None = None,
        return_lse: bool = False,
        **options: Any,
    ) -> Tensor | Pair:
        y, lse = torch.zeros(q.shape, dtype=q.dtype), torch.zeros(q.shape[:2])
        # Clamped, so that a fault which misreads the bounds gives wrong values and does not raise.
        bounds = cu_seqlens_q.clamp(0, len(q))
        counts, key = bounds.diff().clamp_min(0), _positions(seq_lens)
        if counts.any():
            left, _ = options.get("window") or (-1, -1)
            live = key < seq_lens[:, None]
            if left != -1:
                live &= key >= (seq_lens - counts - left)[:, None]
            k, v = (
                _gathered(cache, block_table, live)
                .transpose(1, 2)
                .repeat_interleave(len(q[0]) // cache.shape[2], 1)
                for cache in (k_cache, v_cache)
            )
            rows, real = padded_rows(bounds[:-1], counts)
            lengths = counts[:, None, None, None], seq_lens[:, None, None, None]
            scoring = Scoring(**options, causal=True, lengths=lengths)
            scales = (1.0 if each is None else each for each in (k_scale, v_scale))
            results = core(Launch(q[rows].transpose(1, 2), k, v, scoring, sinks, *scales))
            mixed, log_sums = (each.transpose(1, 2)[real] for each in results)
            y[rows[real]], lse[rows[real]] = mixed.to(q.dtype), log_sums[..., 0]
        return (y, lse) if return_lse else y

    return kernel


def _over_rows(core: Core, q: Tensor, rows: Tensor, live: Tensor, scale: float, v_dim: int) -> Pair:
    """The heads are the rows of one tile of queries."""
    if not len(q):
        return q[..., :v_dim].clone(), torch.empty(q.shape[:2])
    k = rows[:, None]
    y, lse = core(Launch(q[:, None], k, k[..., :v_dim], Scoring(scale, mask=live[:, None, None])))
    return y[:, 0].to(q.dtype), lse[:, 0, :, 0]


def decode(core: Core) -> Kernel:
    def kernel(
        q: Tensor,
        cache: Tensor,
        block_table: Tensor,
        seq_lens: Tensor,
        scale: float,
        v_dim: int,
        return_lse: bool = False,
    ) -> Tensor | Pair:
        live = _positions(seq_lens) < seq_lens[:, None]
        y, lse = _over_rows(core, q, _gathered(cache, block_table, live), live, scale, v_dim)
        return (y, lse) if return_lse else y

    return kernel


def sparse(core: Core) -> Kernel:
    def kernel(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
        live = indices >= 0
        # A list is a block table, for pages of one row.
        return _over_rows(core, q, _gathered(kv[:, None], indices, live), live, scale, v_dim)[0]

    return kernel


def family(core: Core) -> dict[str, Kernel]:
    return {"paged_prefill": prefill(core), "mla_decode": decode(core), "sparse_attention": sparse(core)}
