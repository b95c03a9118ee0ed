"""The lines of a general op's x: its elements along the case's `dim`."""

from __future__ import annotations

from kconform.contract import CaseSettings

from . import _tensors


def length(case: CaseSettings) -> int:
    """As in torch, a tensor of rank 0 is one line of one element."""
    shape = _tensors.shape(case) or (1,)
    return shape[int(case.dim) % len(shape)]


def misfit(case: CaseSettings) -> str | None:
    """For an op's constraint. Only whole lines can be copied."""
    rank = len(_tensors.shape(case))
    return _tensors.misfit(case, case.dim) or _tensors.uncopyable(case, rank > 1 and case.dim % rank > 0)
