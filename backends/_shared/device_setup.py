"""Pinning a device's precision switches, whichever of them this torch has."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch

from kconform import Session, Unavailable


def pin_environment(session: Session, variables: Mapping[str, str]) -> None:
    """Call this before the vendor's library loads: it reads these once."""
    os.environ.update(variables)
    session.precision.update(variables)


def pin_switches(session: Session, switches: Mapping[str, str | bool]) -> None:
    """Set each `torch.backends.<path>` that exists, and record what it reads afterwards.

    torch has two TF32 APIs, and reading one raises while the other disagrees. So list both, the older
    first; nothing is read back until all are set.
    """
    torch.set_float32_matmul_precision("highest")
    present = [path for path in switches if _exists(path)]
    for path in present:
        owner, _, name = path.rpartition(".")
        setattr(_read(owner), name, switches[path])
    session.precision.update({f"torch.backends.{path}": _read(path) for path in present})
    session.precision["torch.get_float32_matmul_precision()"] = torch.get_float32_matmul_precision()


def _read(path: str) -> Any:
    return reduce(getattr, filter(None, path.split(".")), torch.backends)


def _exists(path: str) -> bool:
    try:
        _read(path)
    except (AttributeError, AssertionError):  # some vendors assert on a name that they do not know
        return False
    except RuntimeError:  # it exists, and the two APIs disagree
        pass
    return True


def device_index(session: Session, count: int) -> int:
    """The index of the session's device, which must be among the `count` that torch sees."""
    index = int(session.device.partition(":")[2] or 0)
    if index >= count:
        raise Unavailable(f"There is no {session.device}: torch sees {count} such device(s).")
    return index
