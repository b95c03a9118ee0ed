"""The reference cache: expected values and limits on disk, shared by runs, backends and layouts.

An entry is a line of JSON, raw tensors and a checksum. It appears whole or not at all, and nothing
that goes wrong here may fail a run: the cost is only that the reference is computed again.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

from kconform.errors import InputError
from kconform.suite.discovery import Suites, hash_files

DEFAULT_GIB = 8.0
# The engine's packages that have a say in a reference's result.
_ENGINE = ("contract", "noise", "verdict")
_SUFFIX = ".reference"
_DIGEST_BYTES = 32
_LONGEST_HEADER = 1 << 20
# Results matter more than the cache, and may be on the same disk.
_DISK_RESERVE = 1 << 30
_KEPT_AFTER_EVICTION = 0.8
_ABANDONED_DRAFT_SECONDS = 3600

Entry = tuple[dict[str, Any], dict[str, torch.Tensor]]


def cache_folder() -> Path:
    if folder := os.environ.get("KCONFORM_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kconform")


def cache_limit() -> int:
    """In bytes."""
    setting = os.environ.get("KCONFORM_CACHE_GIB") or DEFAULT_GIB
    with suppress(ValueError):
        if 0 <= (gib := float(setting)) < math.inf:
            return int(gib * (1 << 30))
    raise InputError(f"KCONFORM_CACHE_GIB must be a number of GiB, such as 4; got {setting!r}")


@cache
def _engine_hash() -> str:
    package = Path(__file__).parents[1]
    return hash_files(file for part in _ENGINE for file in (package / part).glob("*.py"))


class ReferenceCache:
    def __init__(self, suites: Suites, folder: Path | None = None, limit: int | None = None) -> None:
        self._folder = (folder or cache_folder()).absolute() / "references"
        self._limit = cache_limit() if limit is None else limit
        files = suites.sources("references")
        # Suite by suite, since a later one's op takes the place of an earlier one's.
        sources = [
            hash_files(own) for root in suites.roots if (own := [f for f in files if root in f.parents])
        ]
        # The libraries decide the order of the sums, and so the last bits.
        libraries = (torch.__version__, np.__version__, torch.backends.cpu.get_cpu_capability())
        self._context = repr((sources, _engine_hash(), libraries))
        self._room = 0

    def load(self, key: str) -> Entry | None:
        path = self._path(key)
        try:
            with path.open("rb") as file:
                entry = _read(file, path.name)
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError):
            return None
        with suppress(OSError):
            os.utime(path)
        return entry

    def store(self, key: str, facts: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> None:
        # Even an empty entry takes a block of the disk.
        size = sum(tensor.nbytes for tensor in tensors.values()) + 4096
        if size > self._limit / 2:
            return
        path = self._path(key)
        with suppress(OSError):
            if size > self._room:
                self._make_room(size)
            if size > self._room:
                return
            self._room -= size
            descriptor, draft = tempfile.mkstemp(dir=self._folder, prefix=".", suffix=_SUFFIX)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    _write(file, path.name, facts, tensors)
                os.replace(draft, path)
            except BaseException:
                os.unlink(draft)
                raise

    def _path(self, key: str) -> Path:
        return self._folder / (hashlib.sha256((self._context + key).encode()).hexdigest()[:40] + _SUFFIX)

    def _make_room(self, size: int) -> None:
        """Evicts the least recently used entries, and takes a small share: other runs write too."""
        self._room = 0
        self._folder.mkdir(parents=True, exist_ok=True)
        entries = []
        for each in os.scandir(self._folder):
            with suppress(OSError):
                stat = each.stat()
                if each.name.endswith(_SUFFIX) and not each.name.startswith("."):
                    entries.append((stat.st_mtime, stat.st_size, each.path))
                elif each.name.endswith(_SUFFIX) and time.time() - stat.st_mtime > _ABANDONED_DRAFT_SECONDS:
                    os.unlink(each.path)
        share = max(size, self._limit // 32)
        used = sum(entry_size for _, entry_size, _ in entries)
        for _, entry_size, path in sorted(entries) if used + share > self._limit else ():
            if used + share <= self._limit * _KEPT_AFTER_EVICTION:
                break
            with suppress(FileNotFoundError):
                os.unlink(path)
            used -= entry_size
        self._room = min(share, shutil.disk_usage(self._folder).free - _DISK_RESERVE)


def _raw(tensor: torch.Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data if tensor.numel() else memoryview(bytearray())


def _write(file: BinaryIO, name: str, facts: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> None:
    layout = {
        key: [str(each.dtype).removeprefix("torch."), list(each.shape)] for key, each in tensors.items()
    }
    digest = hashlib.sha256(name.encode())
    header = memoryview(json.dumps([facts, layout]).encode() + b"\n")
    for part in (header, *map(_raw, tensors.values())):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def _read(file: BinaryIO, name: str) -> Entry | None:
    header = file.readline(_LONGEST_HEADER)
    facts, layout = json.loads(header)
    size = sum(math.prod(shape) * getattr(torch, dtype).itemsize for dtype, shape in layout.values())
    if len(header) + size + _DIGEST_BYTES != os.fstat(file.fileno()).st_size:
        return None
    tensors = {key: torch.empty(shape, dtype=getattr(torch, dtype)) for key, (dtype, shape) in layout.items()}
    digest = hashlib.sha256(name.encode() + header)
    for part in map(_raw, tensors.values()):
        file.readinto(part)  # type: ignore[attr-defined]
        digest.update(part)
    return (facts, tensors) if digest.digest() == file.read() else None
