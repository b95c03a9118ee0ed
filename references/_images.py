"""The spatial axes of ops on signals, images and volumes."""

from __future__ import annotations

from collections.abc import Sequence

from kconform.contract import CaseSettings

EXTENTS = ("depth", "height", "width")


def per_axis(case: CaseSettings, names: Sequence[str]) -> tuple[int, ...]:
    """The last `axes` of three settings. Those of the axes that a case lacks are not used."""
    return tuple(getattr(case, name) for name in names[len(names) - case.axes :])
