"""The correct state space kernels that faults are planted in."""

from .._shared.types import Kernel
from .chunked import chunked_scan
from .recurrent import ssm_step

CORRECT: dict[str, Kernel] = {"ssm_scan": chunked_scan, "ssm_step": ssm_step}
OPERANDS = {"ssm_scan": "x dt b c initial_state a", "ssm_step": "x dt b c states a"}
FORWARD_ONLY = ("ssm_step",)
