"""The kernels that have been registered from Python, as FlagGems registers its own."""

from __future__ import annotations

from functools import lru_cache

import torch

_NEVER_RUN = ("Meta", "Conjugate", "Negative", "Functionalize")


def registered() -> dict[str, str]:
    """The dispatch key of each, by its op's name."""
    return _registered(len(torch.library._impls))


@lru_cache(maxsize=1)
def _registered(count: int) -> dict[str, str]:
    entries = (each.split("/") for each in list(torch.library._impls))
    kept = (each for each in entries if len(each) == 3 and each[2] not in _NEVER_RUN)
    # Last, so that an op with a device's kernel as well counts as one that can be seen.
    ordered = sorted(kept, key=lambda each: not is_above_watch(each[2]))
    return {f"{namespace}::{name.removesuffix('.default')}": key for namespace, name, key in ordered}


@lru_cache(maxsize=1)
def _has_aten(count: int) -> bool:
    return any(name.startswith("aten::") for name in _registered(count))


def has_aten() -> bool:
    return _has_aten(len(torch.library._impls))


def forget() -> None:
    """Between two watches, one kernel may have gone and another come."""
    _registered.cache_clear()
    _has_aten.cache_clear()


def is_above_watch(key: str) -> bool:
    """A kernel with such a key runs before any dispatch mode, which sees only the ops that it calls."""
    return key.startswith(("Autograd", "Autocast", "CompositeImplicit"))
