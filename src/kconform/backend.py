"""How a suite declares a backend. Standard library only, so that a reproducer can carry a copy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

from kconform.dtypes import ALL_DTYPES, dtype_names

SUITE_PACKAGE = "_kconform_suite_"
"""Starts the name of every module that is loaded from a suite."""

REDUCED_MODES = ("tf32", "fp8_sums")
"""The kinds of less exact product that a kernel may declare."""

PROMISES = ("deterministic", "batch_invariant", "graph_safe")
"""What a kernel may promise beyond right numbers."""

Function = TypeVar("Function", bound=Callable[..., Any])


class Unsupported(Exception):
    """Raised by a kernel for a documented limit of its chip or library. Give the reason."""


class Unavailable(Exception):
    """Raised by a set-up function when the library or device is missing. Say what, in a sentence."""


@dataclass
class GroupSettings:
    """What a library of collectives needs of the engine. A device's set-up changes `session.groups`."""

    attempts: int = 1
    """How often a group is started before its cases are given up."""
    retry_seconds: float = 0.0
    """The wait before each further attempt."""
    start_seconds: float = 60.0
    """The time allowed for one attempt, unless --timeout is longer."""
    probe_seconds: float = 2.0
    """The time allowed for the exchange that shows whether a group is sound after a failure."""
    sends: bool = True
    """Whether the library has send and receive."""


@dataclass
class Session:
    """What a set-up function may read and record. All of it goes into the run's first line."""

    device: str
    """The device that this process must use, such as "cpu" or "npu:0"."""
    device_name: str = ""
    """The chip's name. The engine asks torch when this is left empty."""
    collectives: str = "gloo"
    """The torch.distributed backend for this device."""
    versions: dict[str, str] = field(default_factory=dict)
    precision: dict[str, str | bool] = field(default_factory=dict)
    """Each precision switch that was pinned, with the value read back."""
    emulation: list[str] = field(default_factory=list)
    patches: list[str] = field(default_factory=list)
    refused_dtypes: dict[str, str] = field(default_factory=dict)
    """Canonical dtype name to the reason why every case in it is unsupported here."""
    groups: GroupSettings = field(default_factory=GroupSettings)

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]


@dataclass
class CallNotes:
    """What the running kernel has said about itself."""

    functions: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    composed: bool = False
    conversions: int = 0
    """How many `conversion` blocks are open."""
    on_assume: Callable[[str], None] = lambda assumption: None
    untimed: Callable[[], AbstractContextManager[object]] = nullcontext
    """Entered around each conversion."""

    def clear(self) -> None:
        self.functions.clear()
        self.assumptions.clear()
        self.composed = False


notes = CallNotes()


def called(function: str, composed: bool = False) -> None:
    """Name the vendor function that this call uses, where that is known only at run time."""
    notes.composed |= composed
    if function not in notes.functions:
        notes.functions.append(function)


def assume(assumption: str) -> None:
    """State an unconfirmed fact that this call rests on. A failure's message will repeat it."""
    notes.on_assume(assumption)
    if assumption not in notes.assumptions:
        notes.assumptions.append(assumption)


@contextmanager
def conversion() -> Iterator[None]:
    """Mark work that only converts conventions, which --no-fallback allows and `bench` does not time."""
    notes.conversions += 1
    try:
        with notes.untimed():
            yield
    finally:
        notes.conversions -= 1


@dataclass(frozen=True)
class Kernel:
    op: str
    function: Callable[..., Any]
    backend: str
    """The backend that registered it, which differs from the one that runs it under `extends`."""
    dtypes: tuple[str, ...] = ALL_DTYPES
    backward: bool = True
    overwrites: tuple[str, ...] = ()
    calls: str = ""
    composed: bool = False
    reduced: tuple[str, ...] = ()
    promises: tuple[str, ...] = ()
    prepare: Callable[..., object] | None = None
    launch: Callable[..., Any] | None = None
    """With `prepare`, the part of `function` that follows it."""

    @cached_property
    def _parameters(self) -> tuple[frozenset[str], bool]:
        parameters = inspect.signature(self.function).parameters
        return frozenset(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def takes(self, argument: str, opt_in: Collection[str] = ()) -> bool:
        """`**kwargs` takes every argument but the op's opt-in ones, which it may not know of."""
        named, takes_any = self._parameters
        return argument in named or (takes_any and argument not in opt_in)


class Backend:
    """A named set of kernels. A backend file holds one, in a variable named `backend`.

    `device` is the default for `--device`; without it, the parent's, else the CPU.
    `extends` takes over that backend's set-up and kernels, or only the ops listed in `inherit`.
    `libraries` names the distributions whose versions the results record.
    `env` is applied in the worker before any set-up function runs.
    """

    def __init__(
        self,
        name: str,
        device: str | None = None,
        *,
        extends: str | None = None,
        inherit: Iterable[str] | None = None,
        description: str = "",
        libraries: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.device = device
        self.extends = extends
        self.inherit = None if inherit is None else _names(inherit)
        self.description = description
        self.libraries = _names(libraries)
        self.env = dict(env or {})
        self.kernels: dict[str, Kernel] = {}
        self.setups: list[Callable[[Session], None]] = []

    def setup(self, function: Callable[[Session], None]) -> Callable[[Session], None]:
        """Register a function that runs once in each worker: import the vendor's library there."""
        self.setups.append(function)
        return function

    def kernel(
        self,
        op: str,
        *,
        dtypes: Iterable[object] | None = None,
        backward: bool = True,
        overwrites: Iterable[str] = (),
        calls: str = "",
        composed: bool = False,
        reduced: Iterable[str] = (),
        promises: Iterable[str] = (),
        prepare: Callable[..., object] | None = None,
    ) -> Callable[[Function], Function]:
        """Register the adapter for `op`.

        `calls` names the vendor function; `composed` says that the op is built from smaller ones.
        `reduced` lists the less exact modes that its products use: "tf32" or "fp8_sums".
        `promises` lists further checks: "deterministic", "batch_invariant" or "graph_safe".
        `prepare` runs before each call, outside any graph, on those of the kernel's arguments that it names.
        """
        names = ALL_DTYPES if dtypes is None else dtype_names(dtypes)
        modes, promised = (
            _among("reduced mode", reduced, REDUCED_MODES),
            _among("promise", promises, PROMISES),
        )

        def register(function: Function) -> Function:
            if op in self.kernels:
                raise ValueError(f"backend {self.name!r} registers {op!r} twice")
            kernel = Kernel(
                op, function, self.name, names, backward, _names(overwrites), calls, composed, modes, promised
            )
            self.kernels[op] = _preparing(kernel, prepare) if prepare else kernel
            return function

        return register


def _preparing(kernel: Kernel, prepare: Callable[..., object]) -> Kernel:
    preparer = replace(kernel, function=prepare)

    def prepare_on_its_own(**arguments: Any) -> None:
        prepare(**{name: each for name, each in arguments.items() if preparer.takes(name)})

    @wraps(kernel.function)
    def both(**arguments: Any) -> Any:
        prepare_on_its_own(**arguments)
        return kernel.function(**arguments)

    return replace(kernel, function=both, prepare=prepare_on_its_own, launch=kernel.function)


def _among(what: str, names: Iterable[str], valid: tuple[str, ...]) -> tuple[str, ...]:
    given = tuple(dict.fromkeys(_names(names)))
    for name in given:
        if name not in valid:
            raise ValueError(f"unknown {what} {name!r} (valid: {', '.join(valid)})")
    return given


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
