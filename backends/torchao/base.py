from __future__ import annotations

from typing import Any

from kconform import Backend, Session, called

from .._shared.vendor_library import import_library

backend = Backend("torchao", description="torchao's low-precision kernels", libraries=["torchao"])

DTYPES = ("float16", "bfloat16", "float32")


@backend.setup
def load(session: Session) -> None:
    import_library("torchao")


def module(name: str) -> Any:
    """A module of torchao, such as "optim"."""
    return import_library(f"torchao.{name}")


def entry(path: str, composed: bool = False) -> Any:
    """A function or class of torchao, which the results then name."""
    called(f"torchao.{path}", composed=composed)
    parent, _, name = path.rpartition(".")
    return getattr(module(parent), name)
