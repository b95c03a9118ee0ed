"""The lines of a general op's x: its elements along the case's `dim`."""

from __future__ import annotations

from kconform.contract import CaseSettings

from . import _tensors


def length(case: CaseSettings) -> int:
    """As in torch, a tensor of rank 0 is one line of one element."""
    shape = _tensors.shape(case) or (1,)
    return shape[int(case.dim) % len(shape)]
