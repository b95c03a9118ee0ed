"""What a front end asks of a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kconform.flags import DEFAULT_TIMEOUT
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection
from kconform.worker.channel import Message
from kconform.worker.process import Worker

if TYPE_CHECKING:
    from kconform.worker.hosts.remote import FirstHost


class AnyWorker(Protocol):
    timeout: float

    def request(self, message: Message) -> Message: ...

    def output(self) -> str: ...

    def close(self) -> None: ...


Launch = Callable[[float], AnyWorker]
"""Starts a worker with that time limit."""


@dataclass(frozen=True)
class RunnerOptions:
    device: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    cache: bool = True
    devices: Sequence[str] = ()
    """Every device that the run lists. Groups of ranks keep to these."""
    seed: int | None = None
    no_fallback: bool = False
    promises: Sequence[str] = ()
    launch: Launch = Worker
    first_host: FirstHost | None = None
    """In a run across hosts: this one, with its links to the others."""

    def as_flags(self) -> list[str]:
        """Those that a case needs to run in the same way again."""
        flags = []
        if self.devices:
            # This process's device first. A case across ranks takes the others too.
            flags += ["--device", ",".join(dict.fromkeys(filter(None, [self.device, *self.devices])))]
        if self.timeout != DEFAULT_TIMEOUT:
            flags += ["--timeout", f"{self.timeout:g}"]
        if self.seed is not None:
            flags += ["--seed", str(self.seed)]
        flags += [word for promise in self.promises for word in ("--promise", promise)]
        return flags + ["--no-fallback"] * self.no_fallback


@dataclass(frozen=True)
class Request:
    suites: Suites
    selection: Selection = field(default_factory=Selection)
    options: RunnerOptions = field(default_factory=RunnerOptions)
    backends: Sequence[str] = ()
    """Without any, `default_backend` chooses."""
    out: Path | None = None
    label: str | None = None
    shard: tuple[int, int] | None = None
    resume: bool = False
    require_all: bool = False
    filters: Sequence[str] = ()
    """How the front end narrows a shard further. Shards that are narrowed otherwise do not add up."""
    profile: str | None = None
    """The name of the profile whose cases the selection narrows."""
    model_sized: bool = False
    """The selection's paths are the folders in which `kconform bench` found its cases. No user gave them."""

    def flags(self) -> list[str]:
        """Those with which `kconform run` runs other cases in the same way, on one device."""
        return self._suite_flags() + replace(self.options, devices=self.options.devices[:1]).as_flags()

    def rerun_command(self, backend: str) -> list[str]:
        """The command that reruns a case, less the case's id."""
        # The standard suite lies elsewhere on another machine, and an id spells out each of its cases.
        paths = [
            path for path in self.selection.paths if not (self.model_sized and self.suites.is_standard(path))
        ]
        cases = [word for path in paths for word in ("--cases", str(path))]
        flags = self.options.as_flags() + ["--require-all"] * self.require_all
        backend = self.suites.backend_argument(backend)
        return ["kconform", "repro", "--backend", backend, *self._suite_flags(), *flags, *cases]

    def narrowing(self) -> dict[str, list[str]]:
        """What was given to choose among the level's cases."""
        chosen = self.selection
        given = {"paths": chosen.paths, "ops": chosen.ops, "tags": chosen.tags, "ids": chosen.ids}
        given |= {"paths": [], "model_sized": ["True"]} if self.model_sized else {}
        given |= {"profile": [self.profile] if self.profile else []}
        given |= {name: [value] for name, _, value in (each.partition(" ") for each in self.filters)}
        return {name: list(map(str, values)) for name, values in given.items() if values}

    def _suite_flags(self) -> list[str]:
        return [word for suite in self.suites.given for word in ("--suite", str(suite))]
