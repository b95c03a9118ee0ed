"""What a watch was asked for. Every watched process and every judge has a copy."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

VARIABLE = "KCONFORM_WATCH"
"""Holds the options, so that child processes are watched too."""
DEFAULT_MEMORY, DEFAULT_DISK = 2048, 256
LEAST_MEMORY = 64
_MIB = 1 << 20
# At its peak, the judge holds the float64 values, a noisy run, its temporaries and the limits.
_BYTES_PER_ELEMENT = 112


@dataclass(frozen=True)
class Options:
    out: str
    label: str = "watch"
    backend: str | None = None
    suites: Sequence[str] = ()
    device: str | None = None
    ops: Sequence[str] = ()
    every_call: bool = False
    reduced: Sequence[str] = ()
    require_all: bool = False
    memory: int = DEFAULT_MEMORY
    """In MiB, for each watched process. So is `disk`."""
    disk: int = DEFAULT_DISK
    rerun: Sequence[str] = ()
    """The options with which `replay` and `repro` find the same backend and suites."""
    address: str = ""
    """Of the socket on which judges are started."""

    @property
    def queue_bytes(self) -> int:
        return self.memory * _MIB // 8

    @property
    def most_elements(self) -> int:
        """In one judged call."""
        return (self.memory * _MIB - self.queue_bytes) // _BYTES_PER_ELEMENT

    @property
    def disk_bytes(self) -> int:
        return self.disk * _MIB

    def as_text(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_text(cls, text: str) -> Options:
        return cls(**json.loads(text))


def is_selected(patterns: Sequence[str], *names: str) -> bool:
    """--op takes `aten::add.Tensor`, `aten::add`, `add`, or a glob on any of them."""
    spellings = set(names)
    for name in names:
        if "::" in name:
            packet = name.partition(".")[0]
            spellings |= {packet, packet.partition("::")[2]}
    return not patterns or any(fnmatchcase(each, pattern) for each in spellings for pattern in patterns)
