"""Where the state space faults are planted.

Failing a scan takes dozens of noisy runs. So faults meet few cases, and those that no dtype changes are
planted only where the limits are widest.
"""

from typing import Any

WIDEST_LIMITS = ("bfloat16",)


def is_layer(case: Any) -> bool:
    """All of Mamba-2's options, and heads that share groups."""
    return bool(case.d and case.dt_bias and case.softplus and 1 < case.groups < case.heads)


def has_exact_steps(case: Any) -> bool:
    """No rounding of a bias or of softplus hides a small error, and there are elements enough to show it."""
    return bool(not (case.dt_bias or case.softplus) and case.heads * case.head_dim * case.state_dim >= 256)


def is_extreme(case: Any) -> bool:
    return bool(case.steps == "extreme")
