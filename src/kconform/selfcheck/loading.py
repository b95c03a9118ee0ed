"""Gathering the kernels of every suite's selfcheck/ folder."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch

from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.errors import InputError, Place, unknown
from kconform.results.records import Run
from kconform.selfcheck.catalogue import Catalogue, KnownKernel
from kconform.suite.discovery import Suites, failure_in
from kconform.suite.expectations import expectation_files, read_known_failures
from kconform.worker.loading import load_backend


def load_known_kernels(suites: Suites) -> list[KnownKernel]:
    ops = suites.op_names()
    kernels: dict[tuple[str, str], KnownKernel] = {}
    for path in _catalogue_files(suites):
        is_standard = suites.is_standard(path)
        for known in _kernels_in(suites, path):
            op = known.kernel.op
            if op not in ops:
                raise InputError(unknown("op", op, ops), Place(path))
            if is_standard and not suites.op(op).is_standard and _differs(suites, op):
                continue
            if kernels.setdefault((op, known.name), known) is not known:
                raise InputError(f"{op} already has a kernel named {known.name!r}", Place(path))
    return list(kernels.values())


@cache
def _differs(suites: Suites, name: str) -> bool:
    """Whether a private op lacks something that the standard op of its name has."""
    private, standard = suites.op(name), Suites().op(name)
    return not _names_in(private) >= _names_in(standard)


def _names_in(op: Op) -> set[str]:
    return {*op.arguments, *op.shapes, *op.params}


def _catalogue_files(suites: Suites) -> list[Path]:
    """The correct*.py and faults*.py of each family's folder, then the modules and packages beside them."""
    in_families = [
        path
        for root in suites.roots
        for path in sorted(root.glob("selfcheck/[!_.]*/*.py"))
        if path.name.startswith(("correct", "faults")) and not path.with_name("__init__.py").exists()
    ]
    return [*in_families, *suites.modules("selfcheck").values()]


def _kernels_in(suites: Suites, path: Path) -> Iterator[KnownKernel]:
    try:
        catalogue = getattr(suites.import_module(path), "catalogue", None)
    except Exception as error:
        raise failure_in(path, error) from error
    if not isinstance(catalogue, Catalogue):
        raise InputError("a selfcheck file must define `catalogue = Catalogue()`", Place(path))
    yield from catalogue.kernels
    for backend, name in catalogue.backends.items():
        yield from _kernels_of(suites, backend, name)


def _kernels_of(suites: Suites, backend: str, name: str) -> Iterator[KnownKernel]:
    files = expectation_files(suites, backend)
    run: Run = {"device": "cpu", "device_name": "", "versions": {"torch": str(torch.__version__)}}
    entries = [
        entry for file in files for entry in read_known_failures(file, suites) if entry.applies_to(run)
    ]

    def is_right_on(case: Case) -> bool:
        return not any(entry.matches(case) for entry in entries)

    for kernel in load_backend(suites, backend).kernels.values():
        yield KnownKernel(name, kernel, faulty=False, applies=is_right_on)
