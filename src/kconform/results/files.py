"""Finding results files, and writing reports without harming any."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from kconform.errors import InputError, Place
from kconform.results.store import read_run


def find_results(paths: Iterable[Path]) -> list[Path]:
    """The files given, and every .jsonl file at any depth in the folders given."""
    found = []
    for path in paths:
        if not path.exists():
            raise InputError("no such file or folder", Place(path))
        files = _results_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError("this folder holds no results (*.jsonl)", Place(path))
        found += files
    return found


def _results_in(folder: Path) -> list[Path]:
    # An archive made on macOS brings a "._" twin of each file.
    return sorted(file for file in folder.rglob("*.jsonl") if file.is_file() and file.name[:2] != "._")


def _holds_results(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(InputError):
        return bool(read_run(path))
    return path.suffix == ".jsonl"


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError("exists already, and is left as it is: name a new file", Place(path))


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is whole."""
    if _holds_results(path):
        raise InputError("this is a results file, which is never overwritten", Place(path))
    if path.exists() and not path.is_file():
        raise InputError("cannot be written: it is not a plain file", Place(path))
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        partial.replace(path)
    except (FileExistsError, NotADirectoryError):
        raise InputError("is not a folder", Place(path.parent)) from None
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", Place(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
