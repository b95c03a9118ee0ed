"""From the rounds of one case to the `timing` of its result."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import cast

from kconform.results.timing import Times, Timing, interval, typical
from kconform.worker.channel import Message


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _times(rounds: Sequence[Mapping[str, list[float]]], work: Mapping[str, int], first_call: float) -> Times:
    by_round = {key: [_short(typical(each[key])) for each in rounds] for key in sorted(rounds[0])}
    excluded = statistics.median(by_round.pop("excluded"))
    low, seconds, high = interval(by_round["device"])
    return {
        "device_seconds": _short(seconds),
        "interval": [_short(low), _short(high)],
        "host_seconds": _short(interval(by_round["host"])[1]),
        "first_call_seconds": _short(first_call),
        "excluded_seconds": _short(excluded),
        "bytes": work["bytes"],
        "flops": work["flops"],
        "bytes_per_second": _short(work["bytes"] / seconds),
        "flops_per_second": _short(work["flops"] / seconds),
        "rounds": by_round,
    }


def timing_of(
    survey: Message, rounds: Sequence[Message], first_calls: Mapping[str, float], batch: str
) -> Timing:
    times = {
        direction: _times(
            [each["readings"][direction] for each in rounds], work, first_calls.get(direction, 0)
        )
        for direction, work in survey["work"].items()
        if direction in rounds[0]["readings"]
    }
    timing = cast(Timing, times["forward"])
    if "backward" in times:
        timing["backward"] = times["backward"]
    # The host's clock stood in wherever events did not pass their test.
    timing["clock"] = statistics.mode(each["clock"] for each in rounds)
    timing["calls"] = sum(each["calls"] for each in rounds)
    timing["judged_calls"] = sum(each["judged"] for each in rounds)
    timing["processes"] = len({each["process"] for each in rounds})
    timing["threads"] = survey["threads"]
    timing["batch"] = batch
    timing["fresh_arguments"] = survey["arguments"]
    marks = any(each["excluded_seconds"] for each in times.values())
    timing["conversions"] = "included" if survey["unmarked"] else "excluded" if marks else "unmarked"
    if survey["unmarked"]:
        timing["included_conversions"] = survey["unmarked"]
    timing["copy_bytes_per_second"] = _short(survey["copy_rate"])
    if survey["product_rate"]:
        timing["product_flops_per_second"] = _short(survey["product_rate"])
    return timing
