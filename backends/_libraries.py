"""Importing the optional kernel libraries."""

from __future__ import annotations

import importlib
from typing import Any

from kconform import Unavailable


def require(module: str, distribution: str) -> Any:
    """Import `module`, or say in a sentence why the backend cannot start."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unavailable(f"{distribution} cannot be imported ({error}); see docs/libraries.md") from error
