"""`with kconform.watch(...)`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kconform.capture.options import DEFAULT_DISK, DEFAULT_MEMORY
from kconform.capture.request import watch_options
from kconform.capture.session import ENDED_WELL, WatchSession
from kconform.environment import restore_variables
from kconform.errors import InputError
from kconform.reports.watched import Watched
from kconform.results.records import Result
from kconform.results.store import read_results

File = str | os.PathLike[str]


class WatchOutcome:
    """It is filled in when the block ends."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.watched = Watched([])

    @property
    def exit_code(self) -> int:
        """That of `kconform watch`."""
        return self.watched.exit_code

    @property
    def ok(self) -> bool:
        """No findings, and something was judged."""
        return not self.exit_code

    @property
    def first_wrong(self) -> Result | None:
        return self.watched.first_wrong

    @property
    def results(self) -> list[Result]:
        """The result lines of all watched processes."""
        return [each for file in self.watched.files for each in read_results(file)]

    def __repr__(self) -> str:
        return "\n".join(self.watched.lines())


@contextmanager
def watch(
    out: File | None = None,
    *,
    backend: File | None = None,
    suite: File | Iterable[File] = (),
    device: object = None,
    op: str | Iterable[str] = (),
    label: str | None = None,
    every_call: bool = False,
    reduced: str | Iterable[str] = (),
    require_all: bool = False,
    memory: int = DEFAULT_MEMORY,
    disk: int = DEFAULT_DISK,
    cases: File | None = None,
) -> Iterator[WatchOutcome]:
    """Judges the ops that run in the block, and in the threads and processes that it starts.

    The options are those of `kconform watch`. The summary is printed at the end; a wrong call raises
    nothing. Raises ValueError for bad arguments.
    """
    try:
        options = watch_options(
            os.fspath(out) if out else None,
            _listed(backend or ()),
            _listed(suite),
            str(device or ""),
            _listed(op),
            _listed(reduced),
            label=label or "watch",
            every_call=every_call,
            require_all=require_all,
            memory=memory,
            disk=disk,
        )
        session = WatchSession(options, Path(cases) if cases else None)
    except InputError as error:
        raise ValueError(str(error)) from None
    outcome, ending, process = WatchOutcome(Path(options.out)), ENDED_WELL, os.getpid()
    try:
        with _watching(session):
            yield outcome
    except BaseException as error:
        if not (isinstance(error, SystemExit) and not error.code):
            ending = f"raised {type(error).__name__}"
        raise
    finally:
        if os.getpid() == process:
            outcome.watched = session.finish(ending)
            sys.stdout.flush()
            outcome.watched.show()


@contextmanager
def _watching(session: WatchSession) -> Iterator[None]:
    # It loads torch, which the server is meanwhile loading too.
    from kconform.capture.live.installation import Installation

    variables = session.variables
    before = {name: os.environ.get(name) for name in variables}
    installation = Installation(session.options)
    os.environ.update(variables)
    try:
        yield
    finally:
        installation.stop()
        restore_variables(before)


def _listed(given: File | Iterable[File]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, (str, os.PathLike)) else [*map(str, given)]
