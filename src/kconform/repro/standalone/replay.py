"""Starting the backend as a worker does, and putting the recorded case through the engine's checks."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from kconform.backend import Kernel, Unavailable, Unsupported
from kconform.checks.call import Finding
from kconform.checks.device import Device
from kconform.checks.examine import check_kernel
from kconform.checks.settings import KernelDefaults
from kconform.errors import InputError
from kconform.repro.standalone.values import all_decoded, decoded
from kconform.suite.discovery import Suites
from kconform.worker.loading import load_backend, open_device, start_backend

Data = Mapping[str, Any]
_MISSING_LIBRARY = ("raised ModuleNotFoundError", "raised ImportError")


def replay(
    home: Path, settings: Data, rank: int, data: Data, enter: Callable[[str], object]
) -> tuple[str, str]:
    """The status and a message. `home` holds the carried files; `enter` is told of each phase."""
    os.makedirs(home / "_standard", exist_ok=True)
    suites = Suites([home / name for name in settings["suites"]])
    problem, case = _problem(suites, home, data), _case(data)
    try:
        backend = load_backend(suites, settings["backend"])
        session = open_device(suites, settings["devices"][rank])
        kernel: Kernel = backend.kernels[settings["op"]]
        if "group" in settings:
            from kconform.repro.standalone.ranks import start_rank

            kernel = start_rank(home, settings, rank, backend, session)
        else:
            start_backend(backend, session)
    except (Unavailable, InputError) as error:
        return "unavailable", str(error)
    defaults = KernelDefaults()
    if not rank:
        print(f"{session.device_name}; " + ", ".join(map("{0[0]} {0[1]}".format, session.versions.items())))
    if reason := session.refused_dtypes.get(settings["dtype"]):
        return "unsupported", reason

    @contextmanager
    def watch(direction: str) -> Iterator[None]:
        enter(direction)
        defaults.enter()
        try:
            yield
        except Exception as error:
            if not isinstance(error, (Finding, Unsupported)):
                traceback.print_exc()
            raise
        finally:
            defaults.leave()
            enter("judging")

    result = check_kernel(kernel, problem, case, Device(session.device), watch, figures=False)
    if any(sign in result["message"] and sign not in settings["raised"] for sign in _MISSING_LIBRARY):
        return "unavailable", result["message"]
    heading = result["check"] or result["status"]
    return result["status"], f"({heading}) {result['message']}" if result["message"] else "every check holds"


def _problem(suites: Suites, home: Path, data: Data) -> Any:
    file, name = data["restate"] or (None, "")
    op = SimpleNamespace(**data["op"], restate=file and getattr(suites.import_module(home / file), name))
    signatures = {
        name: SimpleNamespace(shape=tuple(shape), dtype=getattr(torch, dtype))
        for name, (dtype, shape) in data["outputs"].items()
    }
    expected = {name: decoded(rules["values"]) for name, rules in data["expected"].items()}
    return SimpleNamespace(
        op=op,
        arguments=all_decoded(data["arguments"]),
        upstream=all_decoded(data["upstream"]),
        differentiated=data["differentiated"],
        truth=SimpleNamespace(signatures=signatures, expected=expected),
        rules=data["expected"],
        inputs_hash="",
        footprint=0,
    )


def _case(data: Data) -> Any:
    other = data["other_arguments"]
    return SimpleNamespace(
        layouts=data["layouts"],
        copies=data["copies"],
        backward=bool(data["differentiated"]),
        tolerance=None,
        after=None if other is None else {},
        other_arguments=other and all_decoded(other),
    )
