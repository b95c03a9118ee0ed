"""How reports rank, name and draw each status."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple


class Badge(NamedTuple):
    word: str
    sign: str
    """Carries the meaning where colour cannot."""
    tone: str


# Gravest first: where two results of one case clash, the earlier status stands.
BADGES = {
    "crashed": Badge("crashed", "✕", "bad"),
    "timeout": Badge("timed out", "✕", "bad"),
    "failed": Badge("failed", "✕", "bad"),
    "error": Badge("harness error", "!", "warn"),
    "xpassed": Badge("passed unexpectedly", "!", "warn"),
    "xfailed": Badge("known failing", "▲", "known"),
    "passed": Badge("passed", "✓", "good"),
    "unsupported": Badge("unsupported", "\N{EN DASH}", "none"),
    "not_run": Badge("not run", "?", "gap"),
}
SEVERITY = {status: rank for rank, status in enumerate(BADGES)}

KERNEL_FAULTS = frozenset({"crashed", "timeout", "failed"})
FAILING = KERNEL_FAULTS | {"error"}
PASSING = frozenset({"passed", "xpassed"})
UNTRIED = frozenset({"unsupported", "not_run"})

FLAGS = {
    "forward_only": "judged forward only: the kernel has no backward, or it declined",
    "composed": "composed from several library calls",
    "tf32": "the limits allow for products in TF32, which the kernel declares",
    "fp8_sums": "the limits allow for 13-bit sums of float8 products, which the kernel declares",
    "lenient": "passed only because of the case's own tolerance",
    "weak": "weak: an empty or all-zero output would pass",
    "varies": "a second call gave other bits",
    "warnings": "warnings were recorded",
    "device_only": "--no-fallback checked only that the work stayed on the device",
}


def in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]:,} {look.word}" for status, look in BADGES.items() if counts[status])
