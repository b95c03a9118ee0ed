"""The kernels that have been registered from Python, as FlagGems registers its own."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import torch

from kconform.capture.schema import ATEN


@cache
def key_of(device: str) -> Any:
    return getattr(torch.DispatchKey, torch._C._dispatch_key_for_device(device))


def on(device: str | None) -> frozenset[str]:
    """The ops that have such a kernel for that type of device, or for any."""
    return _registered(len(torch.library._impls), device)[0]


def has_other_aten(device: str, name: str) -> bool:
    aten = _registered(len(torch.library._impls), device)[1]
    return len(aten) > (name in aten)


def above_autograd() -> list[str]:
    """These ATen ops have a kernel that runs before any mode, which sees only the ops that it calls."""
    above = ("Autograd", "CompositeImplicitAutograd")
    return sorted({name for name, key in _entries() if name.startswith(ATEN) and key.startswith(above)})


def forget() -> None:
    """Between two watches, one kernel may have gone and another come."""
    _registered.cache_clear()


@lru_cache(maxsize=8)
def _registered(count: int, device: str | None) -> tuple[frozenset[str], frozenset[str]]:
    keys = ("CompositeExplicitAutograd", key_of(device).name) if device else ()
    names = frozenset(name for name, key in _entries() if (key in keys if keys else key != "Meta"))
    return names, frozenset(each for each in names if each.startswith(ATEN))


def _entries() -> list[tuple[str, str]]:
    parts = (each.split("/") for each in list(torch.library._impls))
    return [(f"{each[0]}::{each[1].removesuffix('.default')}", each[-1]) for each in parts]
