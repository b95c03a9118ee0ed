"""From `kconform run`'s options to a request, for the commands and for pytest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kconform.errors import InputError
from kconform.flags import (
    DEFAULT_TIMEOUT,
    read_devices,
    read_promises,
    read_seconds,
    read_seed,
    read_shard,
    split_names,
)
from kconform.run.request import Request, RunnerOptions
from kconform.suite.discovery import Suites, is_suite
from kconform.suite.selection import Selection, level_for


def request_of(options: Mapping[str, Any], paths: Sequence[Path] = ()) -> Request:
    suites = Suites([*options["suite"], *filter(is_suite, paths)])
    backends = suites.backend_names(options["backend"])
    if options["resume"] and not options["out"]:
        raise InputError("--resume needs --out, the folder of the run to finish")
    level, devices = level_for(options["level"], options["case"]), read_devices(options["device"] or "")
    runner = RunnerOptions(
        device=next(iter(devices), None),
        devices=devices,
        timeout=read_seconds("--timeout", options["timeout"], DEFAULT_TIMEOUT),
        cache=not options["no_cache"],
        seed=read_seed(options["seed"]),
        no_fallback=options["no_fallback"],
        promises=read_promises(options["promise"]),
    )
    return Request(
        suites,
        Selection(paths, level, split_names(options["op"]), split_names(options["tag"]), options["case"]),
        runner,
        backends,
        out=Path(options["out"]) if options["out"] else None,
        label=options["label"] or None,
        shard=read_shard(options["shard"]) if options["shard"] else None,
        resume=options["resume"],
        require_all=options["require_all"],
    )
