"""What changed in one case on one device."""

from __future__ import annotations

import math
from typing import NamedTuple

from kconform.backend import REDUCED_MODES
from kconform.reports.checks_made import skipped_option
from kconform.reports.rows import Row
from kconform.reports.statuses import BADGES, FAILING, PASSING, UNTRIED, Badge
from kconform.text import figure, one_line

KINDS = {
    "broke": Badge("New failures", "✕", "bad"),
    "untried": Badge("Newly run cases that fail", "✕", "bad"),
    "slower": Badge("Slower", "✕", "bad"),
    "lost": Badge("Lost coverage", "?", "gap"),
    "grew": Badge("Grown error", "↗", "warn"),
    "fixed": Badge("Fixes", "✓", "good"),
    "faster": Badge("Faster", "✓", "good"),
    "unclear": Badge("Unclear speed", "?", "none"),
    "the same": Badge("The same speed", "=", "none"),
    "gained": Badge("New coverage", "+", "part"),
    "retired": Badge("Retired", "\N{EN DASH}", "none"),
}
GROWTH = 2.0
_ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24, "float64": 2.0**-53}


class Difference(NamedTuple):
    kind: str
    """One of KINDS."""
    what: str
    """The same for many cases, such as "passed → crashed"."""
    detail: str = ""


def difference(old: Row | None, new: Row | None) -> Difference | None:
    was, now = (row.status if row else "not_run" for row in (old, new))
    if old and new and was in PASSING and now in PASSING:
        return _between_passes(old, new)
    kind = None
    if (now in FAILING and was not in FAILING) or (now == "xfailed" and was in PASSING):
        kind = "untried" if was in UNTRIED else "broke"
    elif now in PASSING:
        kind = "gained" if was in UNTRIED else "fixed"
    elif now in UNTRIED and was not in UNTRIED:
        kind = "lost"
    if kind is None:
        return None
    # A gradient is not mended by no longer being checked, nor a value by a wider tolerance.
    if kind == "fixed" and old and new and (weaker := _weakening(old, new)):
        return Difference("lost", f"{state(old)} → {weaker}")
    return Difference(kind, f"{state(old)} → {state(new)}", one_line(new.message) if new else "")


def state(row: Row | None) -> str:
    if row is None:
        return "absent"
    return BADGES[row.status].word + (f" ({row.check})" if row.check else "")


def _weakening(old: Row, new: Row) -> str:
    if "forward_only" in new.flags and "forward_only" not in old.flags:
        return "passed, forward only"
    if old.has_gradients and not new.has_gradients:
        return "passed, without gradients"
    if skipped_option(new, old.check):
        return f"passed, without the check {old.check}"
    if modes := [mode for mode in REDUCED_MODES if mode in new.flags and mode not in old.flags]:
        return f"passed, with limits that allow for {' and '.join(modes)}"
    return "passed only by its own tolerance" if "lenient" in new.flags and "lenient" not in old.flags else ""


def _between_passes(old: Row, new: Row) -> Difference | None:
    if weaker := _weakening(old, new):
        return Difference("lost", f"passed → {weaker}")
    if old.packed_tensors == new.packed_tensors or old.inputs_hash != new.inputs_hash:
        return None
    # Rounding alone leaves about half a unit, and the error of a few elements is mostly luck.
    floor = _ROUNDING.get(new.dtype, _ROUNDING["float32"]) / 2
    if not new.diff2 > GROWTH * floor:
        return None
    before = {tensor.name: tensor.figures["diff2"] for tensor in old.tensors()}
    for name, shape, figures in new.tensors():
        factor = GROWTH + 8 / math.sqrt(max(math.prod(shape), 1))
        if name in before and figures["diff2"] > factor * max(floor, before[name]):
            detail = f"diff2 {figure(before[name])} → {figure(figures['diff2'])}"
            return Difference("grew", f"error of {name} grew", detail)
    return None
