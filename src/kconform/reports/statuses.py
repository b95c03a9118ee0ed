"""How reports rank, name and draw each status."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple


class Look(NamedTuple):
    word: str
    sign: str
    """Carries the meaning where colour cannot."""
    tone: str


# Gravest first: where two results of one case clash, the earlier status stands.
LOOKS = {
    "crashed": Look("crashed", "✕", "bad"),
    "timeout": Look("timed out", "✕", "bad"),
    "failed": Look("failed", "✕", "bad"),
    "error": Look("harness error", "!", "warn"),
    "xpassed": Look("passed unexpectedly", "!", "warn"),
    "xfailed": Look("known failing", "▲", "known"),
    "passed": Look("passed", "✓", "good"),
    "unsupported": Look("unsupported", "\N{EN DASH}", "none"),
    "not_run": Look("not run", "?", "gap"),
}
GRAVITY = {status: rank for rank, status in enumerate(LOOKS)}

KERNEL_FAULTS = frozenset({"crashed", "timeout", "failed"})
FAILING = KERNEL_FAULTS | {"error"}
PASSING = frozenset({"passed", "xpassed"})
UNTRIED = frozenset({"unsupported", "not_run"})

FLAGS = {
    "forward_only": "judged forward only: the kernel declares no backward",
    "composed": "composed from several library calls",
    "lenient": "passed only because of the case's own tolerance",
    "weak": "weak: an all-zero output would pass",
    "varies": "a second call gave other bits",
}


def in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]:,} {look.word}" for status, look in LOOKS.items() if counts[status])
