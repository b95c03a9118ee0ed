"""Numbers that a `prepare` function reads from the device, for the call that follows it."""

from __future__ import annotations

import torch

from kconform import assume

_maxima: dict[str, int] = {}


def remember_maxima(**values: list[int]) -> None:
    _maxima.update({name: max(each, default=0) for name, each in values.items()})


def maximum(name: str, bound: int) -> int:
    """The exact one, as in eager serving. A graph freezes it, so there it must hold for any replay."""
    if torch.mlu.is_current_stream_capturing():  # type: ignore[attr-defined]
        assume("in a graph, an upper bound may stand for a maximum")
        return bound
    return _maxima[name]
