"""One result for a case, from the results of its ranks."""

from __future__ import annotations

import math
from collections.abc import Mapping

from kconform.contract.share import plain_name
from kconform.results.records import CHECKS, FailedCheck, Metrics, Outcome, failed_checks, failure
from kconform.worker.ranks.placement import Placement, ranks_named
from kconform.worker.ranks.steps import CALLED_OFF

_GRAVITY = ("error", "failed", "unsupported")


def merged(outcomes: Mapping[int, Outcome], raised_at: Mapping[int, float], placement: Placement) -> Outcome:
    """`outcomes` lacks the ranks that were left waiting in the kernel."""
    unhappy = [rank for rank, each in outcomes.items() if each["status"] != "passed"]
    if not unhappy:
        return _passed([outcomes[rank] for rank in range(len(placement))])

    def precedence(rank: int) -> tuple[bool, int, float, int, int]:
        result = outcomes[rank]
        check = CHECKS.index(result["check"]) if result["check"] else 0
        gravity = _GRAVITY.index(result["status"])
        return result["message"].endswith(CALLED_OFF), gravity, raised_at.get(rank, math.inf), check, rank

    first = min(unhappy, key=precedence)
    result = outcomes[first].copy()
    result.pop("stored_data", None)
    if result["status"] == "unsupported":
        return result
    alike = [rank for rank in unhappy if _finding(outcomes[rank]) == _finding(result) and rank != first]
    result["rank"] = first
    result["message"] = f"on {placement.named(first)}, {result['message']}"
    # A peer that raised may only have lost its connection.
    others = [
        FailedCheck(check=each["check"], message=f"on {placement.named(rank)}, {each['message']}")
        for rank in unhappy
        for each in failed_checks(outcomes[rank])
        if each["check"] != result["check"] and (rank == first or each["check"] != "raised")
    ]
    if others:
        result["also_failed"] = failed_checks(failure(others))
    if alike:
        result["message"] += f"\nIt went the same way on {ranks_named(alike)}."
    if waiting := set(range(len(placement))) - outcomes.keys():
        result["message"] += f"\nThat left {ranks_named(waiting)} waiting, so the group was replaced."
    return result


def _finding(result: Outcome) -> tuple[str, str | None]:
    return result["status"], result["check"]


def _passed(outcomes: list[Outcome]) -> Outcome:
    """Each output's figures are those of the rank and step where it came closest to its limit."""
    result = outcomes[0].copy()
    worst: dict[str, Metrics] = {}
    for figures in sorted((each for rank in outcomes for each in rank["outputs"]), key=_closeness):
        name = plain_name(figures["name"])
        worst[name] = figures | {"name": name}
    result["outputs"] = [worst[name] for name in sorted(worst)]
    result["repeat_identical"] = all(each["repeat_identical"] for each in outcomes)
    result["seconds"] = max(each["seconds"] for each in outcomes)
    if stored := [data for each in outcomes for data in each.get("stored_data", ())]:
        result["stored_data"] = stored
    if any(each.get("lenient") for each in outcomes):
        result["lenient"] = True
    if warnings := [warning for each in outcomes for warning in each.get("warnings", ())]:
        result["warnings"] = list(dict.fromkeys(warnings))
    result.pop("weak", None)
    judged = [rank for rank in outcomes if any(math.prod(each["shape"]) for each in rank["outputs"])]
    if judged and all(each.get("weak") for each in judged):
        result["weak"] = True
    return result


def _closeness(figures: Metrics) -> tuple[float, int]:
    return float(figures["ratio"]), math.prod(figures["shape"])
