"""Starting the backend as a worker does, and putting the recorded case through the engine's checks."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kconform.backend import Unavailable, Unsupported
from kconform.checks.copies import Copies
from kconform.checks.device import Device
from kconform.checks.fallback import print_every_fallback_warning
from kconform.checks.plan import CallPlan, Site
from kconform.checks.sequence import CallSequence
from kconform.checks.settings import KernelDefaults
from kconform.checks.signature import Finding
from kconform.contract.batch import Batch
from kconform.errors import InputError
from kconform.repro.runtime.recorded_oracle import RecordedOracle, Recording
from kconform.results.records import Outcome, outcome
from kconform.suite.discovery import Suites
from kconform.worker.loading import load_backend, open_device, start_backend


def replay(
    home: Path, settings: Mapping[str, Any], rank: int, recording: Recording, enter: Callable[[str], object]
) -> Outcome:
    """`home` holds the carried files. `enter` is told of each phase."""
    suites = Suites([home / name for name in settings["suites"]])
    oracle = RecordedOracle(suites, recording)
    try:
        backend = load_backend(suites, settings["backend"])
        session = open_device(suites, settings["devices"][rank])
        kernel = backend.kernels[settings["op"]]
        if "group" in recording:
            # Carried only where it is needed.
            from kconform.repro.runtime.ranks import all_steps, join

            join(backend, session, rank, len(settings["devices"]), home)
            kernel = all_steps(kernel, rank, recording, recording["plan"]["promises"])
        else:
            start_backend(backend, session)
    except (Unavailable, InputError) as error:
        return outcome("not_run", str(error))
    defaults, device = KernelDefaults(), Device(session.device)
    print_every_fallback_warning()
    if not rank:
        print(f"{session.device_name}; " + ", ".join(map("{0[0]} {0[1]}".format, session.versions.items())))
    if fault := device.fault():
        return outcome("not_run", f"{device.name} {fault}")
    if reason := session.refused_dtypes.get(settings["dtype"]):
        return outcome("unsupported", reason)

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

    fields = dict(recording["plan"])
    fields["copies"] = Copies(**fields["copies"])
    fields["tolerance"] = fields["tolerance"] and SimpleNamespace(**fields["tolerance"])
    fields["batch"] = fields["batch"] and Batch(**fields["batch"])
    plan = CallPlan(**fields).as_declared_by(kernel)
    no_fallback = settings["no_fallback"]
    reads_output = no_fallback or settings["fell_back"]
    with _output_to(home / f"{rank}.log") if reads_output else nullcontext(str) as printed:
        return CallSequence(kernel, plan, oracle, Site(device, watch, printed, no_fallback)).run()


@contextmanager
def _output_to(log: Path) -> Iterator[Callable[[], str]]:
    """A library's notice of a fallback may come from C, so the descriptors themselves are turned."""

    def printed() -> str:
        sys.stdout.flush()
        return log.read_text(errors="replace")

    sys.stdout.flush()
    before = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in before:
            os.dup2(file.fileno(), descriptor)
    try:
        yield printed
    finally:
        for descriptor, original in before.items():
            os.dup2(original, descriptor)
