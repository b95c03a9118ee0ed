"""The `timing` of a result line, and the statistics that it rests on. All times are in seconds."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, TypedDict

# Below the resolution of any clock. It keeps logarithms finite.
_SHORTEST = 1e-8


class Times(TypedDict, total=False):
    """Of the forward, or of the backward."""

    device_seconds: float
    interval: list[float]
    """The 95% interval of `device_seconds`, from the scatter of the rounds."""
    host_seconds: float
    first_call_seconds: float
    excluded_seconds: float
    """What `prepare` and the marked conversions took on the host."""
    bytes: int
    flops: int
    bytes_per_second: float
    flops_per_second: float
    rounds: dict[str, list[float]]
    """Each round's "device" and "host" time. On the CPU, also those of the "memory" and "compute" probes."""


class Timing(Times, total=False):
    """The keys of `Times` describe the forward."""

    backward: Times
    clock: Literal["events", "cpu", "host"]
    calls: int
    judged_calls: int
    processes: int
    threads: int
    batch: str
    """The same for results whose rounds took turns."""
    fresh_arguments: list[str]
    conversions: Literal["excluded", "included", "unmarked"]
    included_conversions: list[str]
    copy_bytes_per_second: float
    product_flops_per_second: float


def typical(seconds: Sequence[float]) -> float:
    """Of one round's calls: the lower quartile. Other work only ever makes a call longer."""
    return sorted(seconds)[len(seconds) // 4]


def logs(seconds: Sequence[float]) -> list[float]:
    return [math.log(max(each, _SHORTEST)) for each in seconds]


def trimmed_mean(values: Sequence[float]) -> tuple[float, float, int]:
    """Without the lowest and the highest fifth. With its variance and degrees of freedom, after Yuen."""
    ordered, cut = sorted(values), len(values) // 5
    kept = ordered[cut : len(ordered) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.pvariance(winsorized) * len(winsorized)
    return statistics.fmean(kept), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1


def interval(rounds: Sequence[float]) -> tuple[float, float, float]:
    """The low end, the estimate and the high end."""
    mean, variance, freedom = trimmed_mean(logs(rounds))
    reach = t_quantile(0.95, freedom) * math.sqrt(variance)
    return math.exp(mean - reach), math.exp(mean), math.exp(mean + reach)


@lru_cache(256)
def t_quantile(confidence: float, freedom: int) -> float:
    """How far Student's t reaches to each side, by bisection on the finite series of its distribution."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        term, series = math.cos(angle) ** (freedom % 2), 0.0
        for power in range(freedom % 2, freedom - 1, 2):
            series += term
            term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
        within = math.sin(angle) * series
        within = 2 / math.pi * (angle + within) if freedom % 2 else within
        low, high = (angle, high) if within < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)
