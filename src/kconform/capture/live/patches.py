"""Wrapping functions by their dotted paths, as their modules are imported, and undoing that."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from kconform.capture.live.imports import when_imported

Wrap = Callable[[Any, str], None]
"""Gets the function's owner and its name there, and calls `Patches.put`."""
_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []
        self._is_over = False

    def when_defined(self, path: str, wrap: Wrap) -> None:
        """Nothing is imported for it, and a release that lacks the function is left alone."""
        done: list[bool] = []
        parts = path.split(".")

        def attempt(depth: int) -> None:
            owner = sys.modules.get(".".join(parts[:depth]))
            for part in parts[depth:-1]:
                # Not getattr, with which a lazy package would import its modules.
                owner = getattr(owner, "__dict__", {}).get(part)
            if not (done or self._is_over) and owner is not None and hasattr(owner, parts[-1]):
                done.append(True)
                wrap(owner, parts[-1])

        for depth in range(1, len(parts)):
            when_imported(".".join(parts[:depth]), partial(attempt, depth))

    def put(self, owner: Any, name: str, value: Any) -> None:
        self._originals.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)

    def undo(self) -> None:
        self._is_over = True
        while self._originals:
            owner, name, original = self._originals.pop()
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
