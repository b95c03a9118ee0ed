"""The reference cache: verdicts, expected values and limits on disk, shared by runs, backends and layouts.

An entry is a line of JSON, raw tensors and a checksum. It appears whole or not at all, and nothing
that goes wrong here may fail a run: the cost is only that the reference is computed again.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import torch

import kconform
from kconform.errors import InputError
from kconform.hashing import hash_files
from kconform.raw import raw_bytes

DEFAULT_GIB = 8.0
_SUFFIX = ".reference"
# It grows by a byte for each block that any process stores, so none has to list the folder to know its size.
_TALLY = "tally"
_BLOCK = 4096
_DIGEST_BYTES = 32
_LONGEST_HEADER = 1 << 20
# Results matter more than the cache, and may be on the same disk.
_DISK_RESERVE = 1 << 30
_KEPT_AFTER_EVICTION = 0.8
_ABANDONED_DRAFT_SECONDS = 3600
_ALWAYS_KEPT = 12 << 10
# Bytes of the disk that a second of work is worth; more, if the work is long enough to wait for.
_SLOW_RATE, _DISK_RATE, _LONG_WAIT = 2 << 20, 64 << 20, 0.5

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
def engine_hash() -> str:
    """Of all the engine's source, so that entries which any other version wrote are never read."""
    return hash_files(Path(kconform.__file__).parent.rglob("*.py"))


class References(Protocol):
    def references_hash(self) -> str: ...


class ReferenceCache:
    def __init__(self, suites: References, folder: Path | None = None, limit: int | None = None) -> None:
        self._folder = (folder or cache_folder()).absolute() / "references"
        self._limit = cache_limit() if limit is None else limit
        # The libraries decide the order of the sums, and so the last bits.
        libraries = (torch.__version__, np.__version__, torch.backends.cpu.get_cpu_capability())
        self._context = repr((suites.references_hash(), engine_hash(), libraries))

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
        blocks = _blocks(sum(tensor.nbytes for tensor in tensors.values()) + len(json.dumps(facts)))
        if blocks * _BLOCK > self._limit / 2:
            return
        path = self._path(key)
        with suppress(OSError):
            if not self._make_room(blocks):
                return
            # Not tempfile, whose files only their owner may read: a team can share the folder.
            draft = self._folder / f".{uuid.uuid4().hex}{_SUFFIX}"
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    _write(file, path.name, facts, tensors)
                os.replace(draft, path)
            except BaseException:
                os.unlink(draft)
                raise

    def _path(self, key: str) -> Path:
        return self._folder / (hashlib.sha256((self._context + key).encode()).hexdigest()[:40] + _SUFFIX)

    def _make_room(self, blocks: int) -> bool:
        os.makedirs(self._folder, exist_ok=True)
        if shutil.disk_usage(self._folder).free < _DISK_RESERVE + blocks * _BLOCK:
            return False
        with open(self._folder / _TALLY, "ab", buffering=0) as tally:
            is_new = tally.tell() == 0
            tally.write(bytes(blocks))
            if is_new or tally.tell() * _BLOCK > self._limit:
                tally.truncate(self._evict(blocks))
        return True

    def _evict(self, wanted: int) -> int:
        """Removes the least recently used entries if need be. Gives the blocks in use, with those wanted."""
        entries = []
        for each in os.scandir(self._folder):
            with suppress(OSError):
                stat = each.stat()
                if each.name.endswith(_SUFFIX) and not each.name.startswith("."):
                    entries.append((stat.st_mtime, _blocks(stat.st_size), each.path))
                elif each.name.endswith(_SUFFIX) and time.time() - stat.st_mtime > _ABANDONED_DRAFT_SECONDS:
                    os.unlink(each.path)
        used = wanted + sum(blocks for _, blocks, _ in entries)
        for _, blocks, path in sorted(entries):
            if used * _BLOCK <= self._limit * _KEPT_AFTER_EVICTION:
                break
            with suppress(FileNotFoundError):
                os.unlink(path)
            used -= blocks
        return used


def _blocks(size: int) -> int:
    return size // _BLOCK + 1


def is_worth_keeping(size: int, seconds: float) -> bool:
    """Whether tensors of that many bytes, which took that much processor time, earn their room."""
    return size <= _ALWAYS_KEPT + seconds * (_SLOW_RATE if seconds < _LONG_WAIT else _DISK_RATE)


def _write(file: BinaryIO, name: str, facts: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> None:
    layout = {
        key: [str(each.dtype).removeprefix("torch."), list(each.shape)] for key, each in tensors.items()
    }
    digest = hashlib.sha256(name.encode())
    header = memoryview(json.dumps([facts, layout]).encode() + b"\n")
    for part in (header, *map(raw_bytes, tensors.values())):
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
    for part in map(raw_bytes, tensors.values()):
        file.readinto(part)  # type: ignore[attr-defined]
        digest.update(part)
    return (facts, tensors) if digest.digest() == file.read() else None
