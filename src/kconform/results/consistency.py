"""Whether a result's status agrees with the rest of its line, which an edit by hand seldom does."""

from __future__ import annotations

import math

from kconform.results.records import Metrics, Result

# These say that no check failed.
_WITHOUT_FAILURE = ("passed", "unsupported")


def contradiction(result: Result) -> str:
    """What in the line shows that its status is untrue; empty if nothing does."""
    if result["status"] not in _WITHOUT_FAILURE:
        return ""
    for figures in result.get("outputs") or ():
        if cause := _failing_figure(figures):
            return f"{figures.get('name')} has {cause}"
    has_figures = "outputs" in result
    further = [result.get("repeat_check"), *(each["check"] for each in result.get("also_failed") or ())]
    if check := next(filter(None, further), None):
        return f"the check {check} failed"
    if result.get("check") and (result.get("message") or not has_figures):
        return f"the check {result['check']} failed"
    if broken := [name for name, said in (result.get("promises") or {}).items() if said == "broken"]:
        return f"the promise {broken[0]} is broken"
    if result.get("phase"):
        return f"it crashed or timed out in the {result['phase']}"
    if result["status"] == "passed" and result.get("message") and not has_figures:
        return "it has a message and no figures"
    return ""


def _failing_figure(figures: Metrics) -> str:
    if not 0 <= float(figures.get("ratio") or 0) <= 1:
        return f"an error of {figures['ratio']} times its limit"
    if figures.get("bad"):
        return f"{figures['bad']} elements beyond their limit"
    if figures.get("worst") or figures.get("map"):
        return "the details of a failure"
    if math.isnan(largest := float(figures.get("max_abs") or 0)) or math.isinf(largest):
        return "an error that is not finite"
    return ""
