"""Whether one measurement is faster or slower than another. docs/bench.md states the rule."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from kconform.reports.timings import Measurement
from kconform.results.timing import logs, t_quantile, trimmed_mean

# The chance that noise alone puts any case of a comparison beyond its interval.
_ALARM_RATE = 0.01
# The least change that counts, and the noise that the rounds of one run cannot show. Both are relative.
_IN_TURNS, _BETWEEN_RUNS, _BETWEEN_CPU_RUNS = (0.05, 0.01), (0.05, 0.02), (0.10, 0.035)
# A call that starts on a cold CPU varies by this many seconds with where its process's code lies.
_COLD_START_NOISE = 3e-6
# A call that loses its core loses its cache too. That costs about this share of the time that it waited.
_CROWDING_COST = 0.3
# No kernel follows the probes exactly: this share of the allowance for them may be wrong.
_SLOPE_DOUBT = 0.15
_MOST_FREEDOM = 100


class SpeedVerdict(NamedTuple):
    word: str
    """"slower", "faster", "unclear" or "the same"."""
    ratio: float
    """The new time over the old one, after allowing for the machine's speed."""
    low: float
    high: float
    """The ends of the ratio's interval, corrected for the number of comparisons."""


class _Adjusted(NamedTuple):
    """Logarithms of each round's time, as if the machine had always had one speed."""

    old: list[float]
    new: list[float]
    doubt: float = 0.0
    """The variance that this adds to their difference."""

    @property
    def scatter(self) -> float:
        return trimmed_mean(self.old)[1] + trimmed_mean(self.new)[1]


def compare_speeds(old: Measurement, new: Measurement, comparisons: int) -> SpeedVerdict:
    took_turns, on_cpu = bool(old.batch) and old.batch == new.batch, old.clock == new.clock == "cpu"
    times = _adjusted(old, new, "device")
    # A kernel that waits for the clock loses nothing to other processes, so its plain time is the steady one.
    if on_cpu and 4 * (plain := _adjusted(old, new, "host")).scatter < times.scatter:
        times = plain
    if took_turns:
        parts = [trimmed_mean([after - before for before, after in zip(times.old, times.new, strict=False)])]
        change = parts[0][0]
    else:
        parts = [trimmed_mean(times.old), trimmed_mean(times.new)]
        change = parts[1][0] - parts[0][0]

    least_change, noise = _IN_TURNS if took_turns else _BETWEEN_CPU_RUNS if on_cpu else _BETWEEN_RUNS
    unseen = noise**2 + times.doubt
    unseen += on_cpu * min(1, _COLD_START_NOISE / max(old.seconds, new.seconds)) ** 2
    unseen += on_cpu * (_CROWDING_COST * (_crowding(new) - _crowding(old))) ** 2
    # Another seed can give other lengths, and so more or less work.
    unseen += max(
        math.log(a / b) ** 2 if a and b else 0 for a, b in ((old.bytes, new.bytes), (old.flops, new.flops))
    )
    variance = unseen + sum(each[1] for each in parts)
    # Welch and Satterthwaite's degrees of freedom.
    spread = sum(each[1] ** 2 / each[2] for each in parts)
    freedom = max(1, int(variance**2 / max(spread, variance**2 / _MOST_FREEDOM)))
    reach, plain_reach = (
        t_quantile(confidence, freedom) * math.sqrt(variance)
        for confidence in (1 - _ALARM_RATE / comparisons, 0.9)
    )

    margin = math.log1p(least_change)
    if abs(change) > max(reach, margin):
        word = "slower" if change > 0 else "faster"
    else:
        word = "the same" if abs(change) + plain_reach < margin else "unclear"
    return SpeedVerdict(word, *(math.exp(min(change + end, 100)) for end in (0, -reach, reach)))


def _adjusted(old: Measurement, new: Measurement, key: str) -> _Adjusted:
    """How much of a change is the machine's, by how the time follows the probes within each run."""
    times, probes = [logs(each.rounds[key]) for each in (old, new)], [_slowness(each) for each in (old, new)]
    if old.threads != new.threads or list(map(len, times)) != list(map(len, probes)):
        return _Adjusted(times[0], times[1])
    points = [
        pair
        for xs, ys in zip(probes, times, strict=True)
        for pair in zip(_centred(xs), _centred(ys), strict=True)
    ]
    xx, xy, yy = (sum(point[a] * point[b] for point in points) for a, b in ((0, 0), (0, 1), (1, 1)))
    if not xx:
        return _Adjusted(times[0], times[1])
    # The probes' own noise flattens a least-squares line, and the kernel's steepens the ratio of the spreads.
    slope, least_slope = min(math.sqrt(yy / xx), 1), min(max(xy / xx, 0), 1)
    slope_variance = (_SLOPE_DOUBT * slope) ** 2 + ((slope - least_slope) / 2) ** 2
    drift = statistics.fmean(probes[1]) - statistics.fmean(probes[0])
    before, after = (
        [y - slope * x for x, y in zip(xs, ys, strict=True)] for xs, ys in zip(probes, times, strict=True)
    )
    return _Adjusted(before, after, drift**2 * slope_variance)


def _crowding(measurement: Measurement) -> float:
    """The logarithm of how much longer its calls took by waiting for a core."""
    host, device = (statistics.fmean(logs(measurement.rounds[key])) for key in ("host", "device"))
    return host - device


def _slowness(measurement: Measurement) -> list[float]:
    probes = (logs(measurement.rounds.get(name, ())) for name in ("memory", "compute"))
    return [(memory + compute) / 2 for memory, compute in zip(*probes, strict=False)]


def _centred(values: Sequence[float]) -> list[float]:
    mean = statistics.fmean(values)
    return [each - mean for each in values]
