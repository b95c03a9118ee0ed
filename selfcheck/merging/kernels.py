"""The correct merge of partial attention that faults are planted in."""

from .._shared.types import Kernel

CORRECT: dict[str, Kernel] = {}
OPERANDS: dict[str, str] = {}
FORWARD_ONLY: tuple[str, ...] = ()
