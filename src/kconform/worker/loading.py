"""Importing a backend with all that it extends, and starting it on its device. Workers only."""

from __future__ import annotations

import inspect
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import torch

from kconform.backend import Backend, Kernel, Session, Unavailable
from kconform.contract.layouts import UPSTREAM
from kconform.errors import InputError, Place, unknown
from kconform.suite.discovery import Suites, failure_in

_DEVICES = "backends/_devices"


@dataclass
class LoadedBackend:
    name: str = ""
    path: Path = field(default_factory=Path)
    description: str = ""
    device: str = "cpu"
    kernels: dict[str, Kernel] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    setups: list[Callable[[Session], None]] = field(default_factory=list)


def load_backend(suites: Suites, name: str, heirs: tuple[str, ...] = ()) -> LoadedBackend:
    path = suites.locate("backends", "backend", name)
    try:
        backend = getattr(suites.import_module(path), "backend", None)
    except Unavailable:
        raise
    except (Exception, SystemExit) as error:
        raise failure_in(path, error) from error
    if not isinstance(backend, Backend) or (backend.name != name and name not in suites.backend_files):
        raise InputError(f"a backend file must define `backend = Backend({name!r}, ...)`", Place(path))
    if backend.extends in (name, *heirs):
        raise InputError(f"{name} and {backend.extends} extend each other", Place(path))
    parent = load_backend(suites, backend.extends, (*heirs, name)) if backend.extends else LoadedBackend()
    inherited = {
        op: each for op, each in parent.kernels.items() if backend.inherit is None or op in backend.inherit
    }
    own = {op: replace(each, backend=name) for op, each in backend.kernels.items()}
    if suites.is_standard(path):
        # A private op may be older than the standard one of its name, and take other arguments.
        replaced = suites.replaced_references()
        own = {op: each for op, each in own.items() if op not in replaced or not _strangers(suites, each)}
    return LoadedBackend(
        name,
        path,
        backend.description,
        backend.device or parent.device,
        inherited | own,
        [*parent.libraries, *backend.libraries],
        parent.env | backend.env,
        parent.setups + backend.setups,
    )


def check_declarations(suites: Suites, backend: LoadedBackend) -> None:
    """A misspelt name would otherwise pass for a kernel or an option that the backend lacks."""
    ops = suites.op_names()
    for kernel in backend.kernels.values():
        code = getattr(kernel.function, "__code__", None)
        place = Place(Path(code.co_filename), code.co_firstlineno) if code else Place(backend.path)
        if kernel.op not in ops:
            raise InputError(unknown("op", kernel.op, ops), place)
        arguments = suites.op(kernel.op).arguments
        if strangers := _strangers(suites, kernel):
            raise InputError(unknown(f"{kernel.op} argument", strangers[0], arguments), place)
        for name in kernel.overwrites:
            if name not in (*arguments, UPSTREAM):
                raise InputError("overwrites: " + unknown("argument", name, (*arguments, UPSTREAM)), place)


def _strangers(suites: Suites, kernel: Kernel) -> list[str]:
    """The arguments that the kernel requires and its op does not have."""
    return [
        name
        for name, parameter in inspect.signature(kernel.function).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and parameter.default is parameter.empty
        and name not in suites.op(kernel.op).arguments
    ]


def default_backend(suites: Suites) -> str:
    """The backend named like the first accelerator that is present."""
    for device_type, path in suites.modules(_DEVICES).items():
        if device_type != "cpu" and suites.import_module(path).present():
            return device_type
    return "cpu"


def open_device(suites: Suites, device: str) -> Session:
    """Run the set-up that every backend on this type of device needs."""
    session = Session(device)
    if path := suites.modules(_DEVICES).get(session.device_type):
        _run_setup(suites.import_module(path).setup, session, path)
    return session


def start_backend(backend: LoadedBackend, session: Session) -> None:
    os.environ.update(backend.env)
    if hasattr(torch, session.device_type):
        select_device(session)
    run_setups(backend, session)
    # Again, since a set-up function may be what brings the device's extension in.
    select_device(session)
    found = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for library in backend.libraries:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    session.versions = found | session.versions
    with suppress(RuntimeError):
        session.precision.setdefault("float32_matmul_precision", torch.get_float32_matmul_precision())


def run_setups(backend: LoadedBackend, session: Session) -> None:
    for setup in backend.setups:
        _run_setup(setup, session, backend.path)


def _run_setup(setup: Callable[[Session], None], session: Session, path: Path) -> None:
    try:
        setup(session)
    except Unavailable:
        raise
    except (Exception, SystemExit) as error:
        raise failure_in(path, error) from error


def select_device(session: Session) -> None:
    if session.device_type == "cpu":
        capability = torch.backends.cpu.get_cpu_capability()
        session.device_name = session.device_name or f"CPU ({platform.machine()}, {capability})"
        return
    module = getattr(torch, session.device_type, None)
    if module is None or not hasattr(module, "is_available") or not module.is_available():
        raise Unavailable(f"torch finds no {session.device_type} device")
    index = int(session.device.partition(":")[2] or 0)
    if index >= (count := module.device_count()):
        raise Unavailable(f"there is no {session.device}: torch finds {count} {session.device_type} devices")
    if hasattr(module, "set_device"):
        module.set_device(index)
    if not session.device_name:
        session.device_name = (
            module.get_device_name(index) if hasattr(module, "get_device_name") else session.device
        )
