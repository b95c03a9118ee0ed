"""Checking one function from Python: in a notebook, a script or your own tests."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kconform.backend import Backend
from kconform.errors import InputError
from kconform.flags import DEFAULT_TIMEOUT, read_devices, read_seconds, read_seed
from kconform.inline.outcome import CheckOutcome
from kconform.run.request import Request, RunnerOptions
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection, level_for
from kconform.text import listed
from kconform.worker.process import supervisor

if TYPE_CHECKING:
    import torch

    from kconform.backend import Kernel

_BACKEND = "check"
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def check(
    kernel: Callable[..., Any],
    op: str,
    device: str | torch.device = "cpu",
    level: str | None = None,
    dtypes: Iterable[object] | object | None = None,
    backward: bool = True,
    *,
    cases: Paths = (),
    case: str | None = None,
    suite: Paths = (),
    seed: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    require_all: bool = False,
    no_fallback: bool = False,
    in_process: bool | None = None,
    **declared: Any,
) -> CheckOutcome:
    """Runs the cases of `op` on `kernel`, which is written like a backend's.

    `level` is "smoke", unless `cases` names case files or `case` an id. Only the cases in `dtypes` run.
    `declared` takes the other options of `@backend.kernel`. The rest mean what `kconform run`'s do.
    On a machine with no accelerator, the kernel runs in a copy of this process, unless `in_process` is set.
    Raises ValueError for bad arguments.
    """
    if not callable(kernel):
        raise TypeError(f"check takes the kernel first, and then the op's name; got {kernel!r}")
    backend = Backend(_BACKEND)
    backend.kernel(op, dtypes=dtypes, backward=backward, **declared)(kernel)  # type: ignore[arg-type]
    try:
        ids, files = [case] if case else [], _paths(cases)
        selection = Selection(
            files, level_for(level, ids) if level or ids or files else "smoke", [op], ids=ids
        )
        if len(devices := read_devices(str(device))) != 1:
            raise InputError(f"check takes one device, got {device!r}")
        options = RunnerOptions(
            devices[0],
            read_seconds("timeout", str(timeout), DEFAULT_TIMEOUT),
            seed=read_seed(None if seed is None else str(seed)),
            no_fallback=no_fallback,
        )
        request = Request(Suites(_paths(suite)), selection, options, [_BACKEND], require_all=require_all)
        return _run(backend.kernels[op], request, in_process)
    except InputError as error:
        raise ValueError(str(error)) from None


def assert_correct(kernel: Callable[..., Any], op: str, *arguments: Any, **options: Any) -> CheckOutcome:
    """Takes what `check` does, and raises AssertionError unless its outcome is ok."""
    __tracebackhide__ = True
    if not (outcome := check(kernel, op, *arguments, **options)).ok:
        raise AssertionError(repr(outcome))
    return outcome


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, (str, os.PathLike)) else list(map(Path, given))


def _run(kernel: Kernel, request: Request, in_process: bool | None) -> CheckOutcome:
    # It takes longest to start, so it goes before the imports that bring torch in.
    supervisor()
    from kconform.inline.workers import can_fork, workers_for
    from kconform.run.execution import BackendRun
    from kconform.suite.plan import load_cases
    from kconform.worker.loading import LoadedBackend, check_declarations

    suites, device = request.suites, str(request.options.device)
    backend = LoadedBackend(_BACKEND, kernels={kernel.op: kernel})
    check_declarations(suites, backend)
    selected = load_cases(suites, request.selection)
    if suites.op(kernel.op).group_size(selected[0].shapes):
        raise InputError(f"{kernel.op} runs across ranks, so it needs a backend file and `kconform run`")
    if not (cases := [each for each in selected if each.dtype in kernel.dtypes]):
        dtypes = listed(sorted({each.dtype for each in selected}))
        raise InputError(f"no selected case has one of those dtypes; they have {dtypes}")
    with (
        workers_for(backend, suites, not can_fork(device) if in_process is None else in_process) as launch,
        closing(
            BackendRun(replace(request, options=replace(request.options, launch=launch)), _BACKEND)
        ) as run,
    ):
        run.plan(cases)
        name = getattr(kernel.function, "__name__", type(kernel.function).__name__)
        title = f"{name} as {kernel.op} on {device}, level {request.selection.level}"
        return CheckOutcome(title, run.header, [run.run(each) for each in cases])
