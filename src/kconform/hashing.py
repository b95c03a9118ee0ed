"""Telling whether files have changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def hash_files(files: Iterable[Path]) -> str:
    """Of the contents alone, so that the same suite has the same hash on every machine."""
    return hashlib.sha256(b"".join(sorted(map(_digest, files)))).hexdigest()[:16]


def _digest(file: Path) -> bytes:
    # A pipe was read already, and a file that cannot be read is an error only where it is used.
    with suppress(OSError):
        if file.is_file():
            return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest()
    return b""
