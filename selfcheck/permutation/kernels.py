"""The correct permutations of tokens that faults are planted in."""

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.fused import Backward, fused
from .._shared.types import Kernel

Permuted = tuple[Tensor, Tensor, Tensor]


def scattered(x: Tensor, index: Tensor) -> Tensor:
    """Each copy in its row. The other rows keep what fresh memory holds."""
    rows, kept = x.new_empty(index.numel(), x.shape[1]), index >= 0
    rows[index[kept]] = x[kept.nonzero()[:, 0]]
    return rows


def moe_permute(x: Tensor, ids: Tensor, experts: int, arrivals: Tensor | None = None) -> Permuted:
    """A counting sort. `arrivals` is the order in which the slots claim their rows."""
    slots = torch.arange(ids.numel()) if arrivals is None else arrivals
    slots = slots[ids.flatten()[slots] >= 0]
    wanted = ids.flatten()[slots]
    index = torch.full((ids.numel(),), -1)
    index[slots[wanted.argsort(stable=True)]] = torch.arange(len(slots))
    counts = torch.zeros(experts, dtype=torch.int64).index_add_(0, wanted, torch.ones_like(wanted))
    return scattered(x, index.view(ids.shape)), index.view(ids.shape).int(), counts.int()


def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor, ops: Arithmetic = EXACT) -> Tensor:
    def run(rows: Tensor, weights: Tensor) -> tuple[Tensor, Backward]:
        kept = index >= 0
        slots, shares = rows[index].float().where(kept[..., None], 0), weights.where(kept, 0)[..., None]

        def backward(upstream: Tensor) -> list[Tensor]:
            wide, of_rows = upstream.float()[:, None], torch.zeros(rows.shape)
            of_rows[index[kept]] = (wide * shares)[kept]
            return [of_rows, ops.sum(wide * slots)[..., 0]]

        return ops.sum(slots * shares, 1)[:, 0].to(rows.dtype), backward

    return fused(run, rows, weights)


CORRECT: dict[str, Kernel] = {"moe_permute": moe_permute, "moe_unpermute": moe_unpermute}
OPERANDS = {"moe_permute": "x ids", "moe_unpermute": "rows weights index"}
FORWARD_ONLY: tuple[str, ...] = ("moe_permute",)
