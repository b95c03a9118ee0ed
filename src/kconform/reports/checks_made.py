"""A result says nothing of a failure unless it made the check that failed."""

from __future__ import annotations

from kconform.backend import PROMISES
from kconform.reports.rows import Row


def skipped_option(row: Row, check: str) -> bool:
    """Whether the check is one that a run or a kernel must ask for, and this result lacks it."""
    if check in PROMISES:
        return dict(row.promises).get(check) not in ("kept", "broken")
    return check == "fallback" and not row.fallback_check
