"""Appending to a results file as a run goes, and taking one up again after a kill."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kconform.errors import InputError, Place
from kconform.results.records import Result, Run
from kconform.results.scope import Scope
from kconform.results.store import encode, read_results, read_run
from kconform.results.stored import move_to_files

_OPENING = b'{"kind":"run"'
# What must not have changed for the two parts of a resumed run to be one run.
_SAME_ON_RESUME = {
    "backend": "the backend",
    "kconform": "kconform's version",
    "suite_hash": "the suite",
    "backend_hash": "the backend's files",
    "versions": "the libraries' versions",
    "device_name": "the device",
    "precision": "the precision switches",
    "profile": "the profile, its dtype or its features",
    "engine_hash": "kconform's files",
    "seed": "--seed",
    "require_all": "--require-all",
    "no_fallback": "--no-fallback",
    "promises": "--promise",
    "hosts": "the number of hosts",
    "bench": "the command or its --rounds",
    "level": "the level",
    "shard": "the shard",
    "selection_hash": "the selection of cases",
}


def has_started(path: Path) -> bool:
    """Whether the file holds more than what a kill leaves of a first line."""
    with suppress(OSError), path.open("rb") as file:
        line = file.readline()
        return line.endswith(b"\n") or not _OPENING.startswith(line[: len(_OPENING)])
    return False


def results_path(folder: Path, name: str, shard: tuple[int, int] | None) -> Path:
    """`name`.jsonl, unless another shard of the run has taken that."""
    path = folder / f"{name}.jsonl"
    if shard is None:
        return path
    own = folder / f"{name}-{shard[0]}of{shard[1]}.jsonl"
    taken_by = read_run(path).get("shard") if has_started(path) else None
    return own if own.exists() or taken_by not in (None, list(shard)) else path


def finished_ids(path: Path) -> set[str]:
    if not has_started(path):
        return set()
    return {result["case"] for result in read_results(path) if result["status"] != "not_run"}


class ResultsWriter:
    def __init__(self, path: Path, run: Run, resume: bool) -> None:
        self.path = path
        self.scope = Scope.of(run)
        self.written: set[str] = set()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._open(exclusive=not resume)
            if resume and has_started(path):
                self._take_up(run)
            else:
                self._file.truncate(0)
                self._append(encode(run))
        except FileExistsError:
            raise already_there(path) from None
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", Place(path)) from None

    def write(self, result: Result) -> None:
        if result["case"] not in self.written:
            move_to_files(result, self.path.parent)
            self._append(encode(result))
            self._count(result)

    def restate(self, run: Run) -> None:
        """Puts another first line in."""
        try:
            with self.path.open("rb") as lines, self._rewritten(run) as file:
                lines.readline()
                shutil.copyfileobj(lines, file)
        except OSError as error:
            raise InputError(f"cannot be rewritten: {error.strerror}", Place(self.path)) from None

    def close(self) -> None:
        self._file.close()

    def _append(self, line: bytes) -> None:
        while line:
            line = line[self._file.write(line) :]

    def _count(self, result: Result) -> None:
        self.written.add(result["case"])
        self.scope.add(result)

    def _open(self, exclusive: bool) -> None:
        descriptor = os.open(
            self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | (os.O_EXCL * exclusive), 0o666
        )
        self._file = os.fdopen(descriptor, "ab", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise InputError("another run is writing this file", Place(self.path)) from None
        except OSError:
            pass  # Some network file systems have no locks.

    def _take_up(self, run: Run) -> None:
        """Rewrites the file without its `not_run` results and any half-written line."""
        earlier = read_run(self.path)
        if "unavailable" in earlier:
            earlier = run
        elif "unavailable" not in run:
            _refuse_if_changed(earlier, run, self.path)
        with self._rewritten(earlier) as file:
            for result in read_results(self.path):
                if result["status"] != "not_run" and result["case"] not in self.written:
                    file.write(encode(result))
                    self._count(result)

    @contextmanager
    def _rewritten(self, run: Run) -> Iterator[BinaryIO]:
        draft = self.path.with_name(f".{self.path.name}.resumed")
        with draft.open("wb") as file:
            file.write(encode(run))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        self._file.close()
        self._open(exclusive=False)


def already_there(path: Path) -> InputError:
    return InputError(
        "holds an earlier run: give another --out or --label, or finish it with --resume", Place(path)
    )


def _refuse_if_changed(earlier: Mapping[str, object], now: Mapping[str, object], path: Path) -> None:
    if changed := [what for key, what in _SAME_ON_RESUME.items() if earlier.get(key) != now.get(key)]:
        raise InputError(
            f"cannot resume: {' and '.join(changed)} changed since this run began", Place(path, 1)
        )
