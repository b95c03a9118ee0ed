"""From what a user asks of a watch to its options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kconform.backend import REDUCED_MODES
from kconform.capture.options import Options
from kconform.errors import InputError, unknown
from kconform.flags import read_devices, split_names
from kconform.suite.discovery import Suites


def watch_options(
    out: str | None,
    backends: Sequence[str],
    private: Sequence[str],
    device: str,
    ops: Sequence[str],
    reduced: Sequence[str],
    **others: Any,
) -> Options:
    suites = Suites(private)
    names, devices, modes = suites.backend_names(backends), read_devices(device), split_names(reduced)
    if len(names) > 1 or len(devices) > 1:
        raise InputError("a watch takes one --backend and one --device")
    if strangers := [each for each in modes if each not in REDUCED_MODES]:
        raise InputError(unknown("reduced mode", strangers[0], REDUCED_MODES))
    if not out:
        # It loads torch.
        from kconform.run.recorder import new_folder

        out = str(new_folder())
    rerun = [word for name in names for word in ("--backend", suites.backend_argument(name))]
    rerun += [word for suite in suites.given for word in ("--suite", str(suite))]
    rerun += [word for each in devices for word in ("--device", each)]
    return Options(
        out,
        backend=next(iter(names), None),
        suites=list(map(str, suites.private)),
        device=next(iter(devices), None),
        ops=split_names(ops),
        reduced=modes,
        rerun=[*rerun, "--cases", out],
        **others,
    )
