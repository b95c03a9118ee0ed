"""A result says nothing of a failure unless it made the check that failed."""

from __future__ import annotations

import math

from kconform.backend import PROMISES
from kconform.reports.rows import Row

_OF_THE_FORWARD = ("values", "batch_invariant", "graph_safe")


def skipped_option(row: Row, check: str) -> bool:
    """Whether the check is one that a run or a kernel must ask for, and this result lacks it."""
    if check in PROMISES:
        return dict(row.promises).get(check) not in ("kept", "broken")
    return check == "fallback" and not row.fallback_check


def skipped_backward(row: Row, failure: Row) -> bool:
    """Whether the failure may lie in the backward, which this result of the same case did not run."""
    if failure.check == "gradients":
        return not row.has_gradients
    if "forward_only" not in row.flags or "forward_only" in failure.flags:
        return False
    if failure.check in ("raised", "signature"):
        # It has figures only if its forward was judged.
        return not math.isnan(failure.ratio)
    return failure.check not in _OF_THE_FORWARD and failure.phase != "forward"
