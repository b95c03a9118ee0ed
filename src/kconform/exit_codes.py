"""What every `kconform` command exits with."""

NO_FINDINGS = 0
FINDINGS_MADE = 1
BAD_INPUT = 2
# A backend cannot start, or no case was judged.
NOT_VERIFIED = 3
