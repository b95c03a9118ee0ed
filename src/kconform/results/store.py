"""Reading and appending results files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from kconform.errors import InputError, Place, quoted
from kconform.results.records import FORMAT, STATUSES, Result, Run

MALFORMED = (TypeError, ValueError, AttributeError, KeyError, OverflowError)
"""What Python raises where a line's value is not of its key's type."""
_RESULT_KEYS = ("backend", "op", "case", "dtype", "status")


def read_run(path: Path) -> Run:
    """The first line of a results file."""
    for line, record in _records(path):
        if record.get("kind") != "run":
            raise InputError('not a results file: it must start with a "run" line', Place(path, line))
        if record.get("format") != FORMAT:
            cause = f"results format {record.get('format')!r} is not known to this release of kconform"
            raise InputError(cause, Place(path, line))
        return cast(Run, record)
    raise InputError("the results file is empty", Place(path))


def read_results(path: Path) -> Iterator[Result]:
    """The results in a file, one at a time. A last line that a kill cut short is left out."""
    backend = None
    for position, (line, record) in enumerate(_records(path)):
        if record.get("kind") == "run":
            if position:
                cause = "a second run starts here: do not join results files, but give each of them"
                raise InputError(cause, Place(path, line))
            backend = record.get("backend")
        if record.get("kind") != "result":
            continue
        if missing := [key for key in _RESULT_KEYS if not isinstance(record.get(key), str)]:
            raise InputError(f"this result lacks {', '.join(missing)}", Place(path, line))
        if record["status"] not in STATUSES:
            raise InputError(f"unknown status {record['status']!r}", Place(path, line))
        if record["backend"] != (backend := backend or record["backend"]):
            cause = (
                f"this result is of backend {quoted(record['backend'])}, in a run of {quoted(str(backend))}"
            )
            raise InputError(cause, Place(path, line))
        yield cast(Result, record)


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError) as error:
                    if not line.endswith(b"\n"):
                        return
                    raise InputError(f"not valid JSON: {error}", Place(path, number)) from None
                if not isinstance(record, dict):
                    raise InputError("expected a JSON object", Place(path, number))
                yield number, record
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", Place(path)) from None


def encode(record: Run | Result) -> bytes:
    return json.dumps(record, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def selection_hash(case_ids: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(case_ids)).encode(errors="replace")).hexdigest()[:16]
