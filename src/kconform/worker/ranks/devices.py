"""Which device each rank gets."""

from __future__ import annotations

from collections.abc import Sequence


def device_pool(device: str, count: int | None, listed: Sequence[str], ranks: int) -> list[str]:
    """At most `ranks` devices. `count` is how many torch finds, or None where ranks can share one.

    A run keeps to the devices that it lists. Given one, it takes those that follow it and none before.
    """
    if count is None:
        return [device] * ranks
    kind, _, first = device.partition(":")
    if len(listed) > 1:
        indexed = (each if ":" in each else f"{each}:0" for each in listed)
        return [each for each in dict.fromkeys(indexed) if each.partition(":")[0] == kind][:ranks]
    return [f"{kind}:{index}" for index in range(int(first or 0), count)][:ranks]


def deal(pools: Sequence[Sequence[str]], ranks: int) -> list[tuple[int, str]]:
    """Each rank's host and device, given each host's pool. It may fall short.

    Hosts get equal shares as far as their devices allow. A host's ranks are neighbours, as in torchrun.
    """
    by_turns = sorted((turn, host) for host, pool in enumerate(pools) for turn in range(len(pool)))
    return [(host, pools[host][turn]) for turn, host in sorted(by_turns[:ranks], key=lambda each: each[::-1])]


def too_few(pool: Sequence[str], ranks: int) -> str:
    return f"{ranks} ranks need {ranks} devices, and this run has {len(pool)} ({', '.join(pool)})"
