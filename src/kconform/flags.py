"""One table of a run's options, from which both pytest's and the command's are made."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from kconform.backend import PROMISES
from kconform.errors import InputError, unknown

LEVELS = ("smoke", "standard", "full")
DEFAULT_TIMEOUT = 300.0
_MOST_SHARDS = 10_000


@dataclass(frozen=True)
class RunFlag:
    option: str
    metavar: str | None
    help: str
    repeats: bool = False

    @property
    def name(self) -> str:
        return self.option.removeprefix("--").replace("-", "_")


FLAGS = (
    RunFlag(
        "--backend",
        "NAME",
        "Backend to test, or its .py file; repeatable. Default: the accelerator found, else cpu.",
        True,
    ),
    RunFlag("--device", "DEV", "Device, such as cuda:1. With -n, a list, one worker on each: cuda:0,cuda:1."),
    RunFlag("--op", "OP", "Only this op, this family of ops, or those matching this glob; repeatable.", True),
    RunFlag("--level", "LEVEL", "smoke, standard (the default) or full. Each includes those before it."),
    RunFlag("--tag", "TAG", "Only the cases with this tag; repeatable.", True),
    RunFlag("--case", "ID", "Only the case with this id, or those matching this glob; repeatable.", True),
    RunFlag("--suite", "DIR", "A private suite to add to the standard one; repeatable.", True),
    RunFlag("--out", "DIR", "Folder for the results and reports. Default: a new one under reports/."),
    RunFlag("--label", "TEXT", "Names this run's results file and its column. Default: the backend's name."),
    RunFlag("--timeout", "SECONDS", "Time allowed for one call of a kernel. Default: 300."),
    RunFlag("--seed", "N", "Draw every case's values anew from this number. The ids stay the same."),
    RunFlag("--require-all", None, "Unsupported cases, known failures and unchecked backwards are findings."),
    RunFlag(
        "--no-fallback", None, "Fail a call in which torch's own arithmetic ran, or work left the device."
    ),
    RunFlag("--promise", "NAME", f"Also check this promise: {', '.join(PROMISES)}; repeatable.", True),
    RunFlag("--shard", "I/N", "Run part I of N, counted from 1."),
    RunFlag("--resume", None, "Finish the run that is in --out."),
    RunFlag("--no-cache", None, "Neither read nor write the reference cache."),
)
# Only `kconform run` and pytest take these.
PROFILE_FLAGS = (
    RunFlag("--profile", "NAME_OR_DIR", "Run this profile's cases, and write a certificate."),
    RunFlag("--feature", "NAME", "With --profile, claim this feature too, or `all`; repeatable.", True),
    RunFlag("--dtype", "DTYPE", "With --profile, the dtype of the claim. Default: the profile's first."),
)


def split_names(values: Iterable[str] | None) -> list[str]:
    """The distinct names in repeated options, each of which may be a list with commas."""
    return list(
        dict.fromkeys(name.strip() for value in values or () for name in value.split(",") if name.strip())
    )


def read_promises(values: Iterable[str] | None) -> tuple[str, ...]:
    names = [name.lower().replace("-", "_") for name in split_names(values)]
    for name in names:
        if name not in PROMISES:
            raise InputError(unknown("promise", name, PROMISES))
    return tuple(name for name in PROMISES if name in names)


def read_devices(text: str) -> list[str]:
    """`cuda:0,cuda:1`, or `cuda:0,1` for short."""
    devices: list[str] = []
    for name in filter(None, map(str.strip, text.lower().split(","))):
        if name.isdecimal() and devices:
            name = f"{devices[-1].partition(':')[0]}:{name}"
        if not re.fullmatch(r"[a-z_]+(:\d+)?", name):
            raise InputError(f"--device takes a device such as cpu or cuda:0, got {name!r}")
        devices.append(name)
    return devices


def read_seconds(option: str, text: str | None, default: float, unit: str = "seconds") -> float:
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise InputError(f"{option} takes a number of {unit} above 0, got {text!r}")
    return seconds


def read_seed(text: str | None) -> int | None:
    # Any reader of JSON holds a number of 15 digits exactly.
    if text is not None and not re.fullmatch(r"\s*[0-9]{1,15}\s*", text):
        raise InputError(f"--seed takes a whole number from 0, of at most 15 digits; got {text!r}")
    return None if text is None else int(text)


def read_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS:
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 1/4; got {text!r}")
    return int(match[1]), int(match[2])
