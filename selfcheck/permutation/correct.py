"""Correct ways to sort tokens by expert, and to put them back."""

from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, SEQUENTIAL
from .kernels import Permuted, moe_permute, moe_unpermute

catalogue = Catalogue()
_races = torch.Generator().manual_seed(0)

catalogue.correct("moe_permute", "a counting sort that leaves the spare rows unwritten", plain=True)(
    moe_permute
)


@catalogue.correct("moe_permute", "atomic counters: another order in each call")
def racing(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    return moe_permute(x, ids, experts, torch.randperm(ids.numel(), generator=_races))


@catalogue.correct("moe_permute", "each token's first copy before any second one")
def slot_by_slot(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    return moe_permute(x, ids, experts, torch.arange(ids.numel()).view(ids.shape).T.flatten())


catalogue.correct("moe_unpermute", "sequential float32 sums")(partial(moe_unpermute, ops=SEQUENTIAL))
catalogue.correct("moe_unpermute", "float32 sums in lanes")(partial(moe_unpermute, ops=APPROXIMATE))


@catalogue.correct("moe_unpermute", "weights, products and the running sum in the rows' dtype", plain=True)
def eager(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    kept = index >= 0
    slots = rows[index].where(kept[..., None], 0)
    # Cast after the broadcast: their gradient is float32, and its sum may be beyond float16's range.
    terms = slots * weights.where(kept, 0)[..., None].expand_as(slots).to(rows.dtype)
    first, *rest = terms.flip(1).unbind(1)
    return sum(rest, first)
