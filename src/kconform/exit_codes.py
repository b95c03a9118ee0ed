"""What every `kconform` command exits with."""

from collections.abc import Iterable

NO_FINDINGS = 0
FINDINGS_MADE = 1
BAD_INPUT = 2
# A backend cannot start, or no case was judged.
NOT_VERIFIED = 3


def combined(codes: Iterable[int], cut_short: bool) -> int:
    """Of several backends. Findings come before one that verified nothing, unless one could not run."""
    return NOT_VERIFIED if cut_short else min(filter(None, codes), default=NO_FINDINGS)
