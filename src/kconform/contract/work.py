"""What one forward call must do, where the reference's steps overstate it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Work:
    """Whatever is left out is counted from the reference."""

    flops: int | None = None
    read: Mapping[str, int] = field(default_factory=dict)
    """For some operands, how many of their elements are read."""
    written: Mapping[str, int] = field(default_factory=dict)
    """For some outputs, how many of their elements are written."""
