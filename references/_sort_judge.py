"""Whether the indices of `sort` and `topk` are right, where equal keys may come in any order."""

from __future__ import annotations

import torch
from torch import Tensor


def wrong_indices(x: Tensor, dim: int, values: Tensor, indices: Tensor, stable: bool = False) -> str | None:
    """They must lead to the kernel's own values, which are compared with the reference's."""
    x, values, indices = torch.atleast_1d(x, values, indices.long())
    length = x.shape[dim]
    if not indices.numel():
        return None
    if (outside := (indices < 0) | (indices >= length)).any():
        at = _first(outside)
        return f"indices: at {list(at)} got {indices[at]}, which is outside 0 to {length - 1}"
    if (astray := (found := x.gather(dim, indices)) != values).any():
        at = _first(astray)
        return (
            f"indices: at {list(at)} got {indices[at]}, where x is {found[at]}, but values has {values[at]}"
        )
    uses = torch.zeros(x.shape, dtype=torch.int64).scatter_add_(dim, indices, torch.ones_like(indices))
    if (repeated := uses.gather(dim, indices) > 1).any():
        at = _first(repeated)
        return f"indices: at {list(at)} got {indices[at]}, which comes more than once in its line"
    if stable and (swapped := _ties(values, dim) & (indices.diff(dim=dim) < 0)).any():
        at = _first(swapped)
        return f"indices: not stable: at {list(at)} got {indices[at]}, before an earlier key that is equal"
    return None


def _ties(values: Tensor, dim: int) -> Tensor:
    pairs = values.shape[dim] - 1
    return values.narrow(dim, 0, pairs) == values.narrow(dim, 1, pairs)


def _first(mask: Tensor) -> tuple[int, ...]:
    return tuple(mask.nonzero()[0].tolist())
