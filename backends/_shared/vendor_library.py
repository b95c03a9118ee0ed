"""Finding a vendor's library, and telling its releases and its stated limits apart."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kconform import Unavailable, Unsupported


def import_library(name: str) -> Any:
    """Import a module for a set-up function, or say in one sentence why that cannot be done."""
    try:
        return importlib.import_module(name)
    except Exception as error:  # a missing driver shows as OSError or RuntimeError
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise Unavailable(f"{error.name} is not installed.") from error
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise Unavailable(f"{name} is installed but does not import ({cause}).") from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def release(module: Any) -> tuple[int, ...]:
    """A module's (major, minor) version, or () where it states none."""
    match = re.match(r"v?(\d+)\.(\d+)", str(getattr(module, "__version__", "")))
    return tuple(map(int, match.groups())) if match else ()


def takes(function: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def require(condition: object, limit: str) -> None:
    """Make the case unsupported unless it is within this documented limit."""
    if not condition:
        raise Unsupported(limit)


@contextmanager
def refusals(*phrases: str) -> Iterator[None]:
    """Turn an error in which the library states a limit of its build into `Unsupported`.

    Only these phrases count: any other error stays a failure.
    """
    try:
        yield
    except (RuntimeError, ValueError, AssertionError) as error:
        if any(phrase in str(error) for phrase in phrases):
            raise Unsupported(first_line(error)) from error
        raise
