"""The options that `pytest` and `kconform run` share, and the request that they make."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import pytest

from kconform.errors import InputError
from kconform.flags import FLAGS, read_devices, read_shard, split_names
from kconform.suite.case import LEVELS
from kconform.suite.discovery import Suites, is_case_file
from kconform.suite.selection import Selection
from kconform.worker.runner import DEFAULT_TIMEOUT


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("kconform", "kernel conformance")
    for flag in FLAGS:
        destination = f"kconform_{flag.name}"
        if flag.metavar is None:
            group.addoption(flag.option, dest=destination, action="store_true", help=flag.help)
        else:
            action = "append" if flag.repeats else "store"
            group.addoption(
                flag.option, dest=destination, action=action, metavar=flag.metavar, help=flag.help
            )


@dataclass(frozen=True)
class Request:
    suites: Suites
    selection: Selection
    node_ids: list[str]
    """What followed `::` in the arguments."""
    other_args: list[str]
    """Arguments that are ordinary tests."""
    backends: list[str]
    devices: list[str]
    out: Path | None
    label: str | None
    timeout: float
    shard: tuple[int, int] | None
    resume: bool
    cache: bool


def read_request(config: pytest.Config) -> Request | None:
    """None if this run has nothing to do with case files."""
    option = config.option
    if option.help or option.markers or option.showfixtures or option.version:
        return None
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    paths, node_ids, other_args = [], [], []
    for argument in given:
        name, _, node_id = argument.partition("::")
        if _holds_cases(path := Path(name)):
            paths.append(path)
            node_ids += [node_id] if node_id else []
        else:
            other_args.append(argument)
    if other_args and not paths:
        return None

    suites = Suites(option.kconform_suite or [])
    backends = split_names(option.kconform_backend)
    for backend in backends:
        suites.locate("backends", "backend", backend)
    if option.kconform_resume and not option.kconform_out:
        raise InputError("--resume needs --out, the folder of the run to finish")
    ids = [*(option.kconform_case or []), *(node_id.partition("[")[0] for node_id in node_ids)]
    return Request(
        suites=suites,
        selection=Selection(
            paths,
            (
                option.kconform_level or (LEVELS[-1] if option.kconform_case or node_ids else "standard")
            ).lower(),
            split_names(option.kconform_op),
            split_names(option.kconform_tag),
            ids,
        ),
        node_ids=node_ids,
        other_args=other_args,
        backends=backends,
        devices=read_devices(option.kconform_device or ""),
        out=Path(option.kconform_out) if option.kconform_out else None,
        label=option.kconform_label or None,
        timeout=_read_timeout(option.kconform_timeout),
        shard=read_shard(option.kconform_shard) if option.kconform_shard else None,
        resume=option.kconform_resume,
        cache=not option.kconform_no_cache,
    )


def _holds_cases(path: Path) -> bool:
    if not path.is_dir():
        return is_case_file(path) or path.suffix != ".py"
    return (path / "cases").is_dir() or not any(path.rglob("test_*.py"))


def _read_timeout(text: str | None) -> float:
    try:
        seconds = float(text or DEFAULT_TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise InputError(f"--timeout takes a number of seconds above 0, got {text!r}")
    return seconds
