"""The options that `pytest` and `kconform run` share, and the request that they make."""

from __future__ import annotations

import argparse
import os
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from kconform.errors import InputError
from kconform.flags import FLAGS, PROFILE_FLAGS, read_promises
from kconform.plugin.profile_run import read_claim
from kconform.run.options import request_of
from kconform.run.request import Request
from kconform.suite.discovery import is_case_file
from kconform.suite.profiles import cases_among
from kconform.suite.selection import Selection, level_for
from kconform.text import listed

if TYPE_CHECKING:
    from kconform.contract.case import Case
    from kconform.signoff.claim import Claim

# Where pytest keeps -k, -m, --deselect and --lf.
_FILTERS = ("keyword", "markexpr", "deselect", "lf")
_ALL_FLAGS = (*FLAGS, *PROFILE_FLAGS)
# Projects loaded this plugin before it had these options, and may have their own of the same names.
_YIELDING = {"--seed", "--require-all", "--no-fallback", "--promise", "--profile", "--feature", "--dtype"}


def add_options(parser: pytest.Parser, timeout_is_taken: bool) -> None:
    group = parser.getgroup("kconform", "kernel conformance")
    group.addoption("--kconform-only", action="store_true", help=argparse.SUPPRESS)
    for flag in _ALL_FLAGS:
        if flag.option == "--timeout" and timeout_is_taken:
            continue
        name, text, destination = flag.option, flag.help, f"kconform_{flag.name}"
        if name in _YIELDING:
            name, text = _prefixed(name), f"{text} Also {name}, unless the project has that option."
        if flag.metavar is None:
            group.addoption(name, dest=destination, action="store_true", help=text)
        else:
            action = "append" if flag.repeats else "store"
            group.addoption(name, dest=destination, action=action, metavar=flag.metavar, help=text)


def take_free_names(parser: pytest.Parser, args: list[str]) -> None:
    """Rewrites `--seed` to `--kconform-seed`, and so on, where no conftest.py or plugin has claimed it."""
    _, unknown = parser.parse_known_and_unknown_args(args)
    free = _YIELDING.intersection(map(_option_name, unknown))
    args[:] = [_prefixed(each) if _option_name(each) in free else each for each in args]


def _prefixed(option: str) -> str:
    return f"--kconform-{option.removeprefix('--')}"


def _option_name(argument: object) -> str:
    return str(argument).partition("=")[0]


@dataclass(frozen=True)
class Invocation:
    """A run's request, with what only pytest knows."""

    request: Request
    beside_node_ids: Selection | None
    """The paths to run whole, where others are narrowed to node ids."""
    node_ids: list[str]
    """What followed `::` in the arguments."""
    other_args: list[str]
    """Arguments that are ordinary tests."""
    claim: Claim | None = None

    def selected_cases(self) -> list[Case]:
        if self.claim:
            return cases_among(self.claim.cases, self.request.suites, self.request.selection)
        # This imports torch, which the options do not need.
        from kconform.suite.plan import load_cases

        suites, cache = self.request.suites, self.request.options.cache
        selected = load_cases(suites, self.request.selection, cache)
        if self.beside_node_ids:
            beside = load_cases(suites, self.beside_node_ids, cache)
            selected = list({case.id: case for case in (*selected, *beside)}.values())
        return selected


def read_invocation(config: pytest.Config) -> Invocation | None:
    """None if this run has nothing to do with case files."""
    option = config.option
    if option.help or option.markers or option.showfixtures or option.version:
        return None
    paths, whole, node_ids, other_args = [], [], [], []
    for argument in _arguments(config):
        name, _, node_id = (argument, "", "") if os.path.exists(argument) else argument.partition("::")
        if option.kconform_only or _holds_cases(Path(name)):
            paths.append(Path(name))
            node_ids += [node_id] if node_id else []
            whole += [] if node_id else [Path(name)]
        else:
            other_args.append(argument)
    if other_args and not paths:
        _refuse_idle_options(config)
        return None
    if not (paths or _given_options(config) or option.kconform_only) and _has_own_tests(config):
        return None

    given: dict[str, Any] = {flag.name: getattr(option, f"kconform_{flag.name}", None) for flag in FLAGS}
    given |= {flag.name: given[flag.name] or [] for flag in FLAGS if flag.repeats}
    in_ids = (node_id.partition("[")[2].removesuffix("]") for node_id in node_ids)
    given_ids = given["case"]
    ids = [*given_ids, *(node_id.partition("[")[0] for node_id in node_ids)]
    level = partial(level_for, given["level"], profile=option.kconform_profile)
    given |= {
        "backend": given["backend"] or in_ids,
        "level": level(ids),
        "case": ids,
        "timeout": _take_timeout(option),
    }
    request = request_of(given, paths)
    claim = read_claim(option, request.suites, request.options.seed)
    promises = read_promises([*request.options.promises, *(claim.promises if claim else ())])
    request = replace(
        request,
        # Each process takes its own device when it starts.
        options=replace(request.options, device=None, promises=promises),
        filters=[f"{name} {value}" for name in _FILTERS if (value := getattr(option, name, None))],
        profile=claim.profile.name if claim else None,
    )
    beside = replace(request.selection, paths=whole, level=level(given_ids), ids=given_ids)
    return Invocation(request, beside if whole and node_ids else None, node_ids, other_args, claim)


def _arguments(config: pytest.Config) -> list[str]:
    if config.args_source is pytest.Config.ArgsSource.ARGS:
        return config.args
    # Started below the root with no path, pytest means the folder that it was started in.
    below_root = config.rootpath in config.invocation_params.dir.parents and config.inipath
    return ["."] if below_root and not config.option.kconform_only else []


def _given_options(config: pytest.Config) -> list[str]:
    return [flag.option for flag in _ALL_FLAGS if getattr(config.option, f"kconform_{flag.name}", None)]


def _refuse_idle_options(config: pytest.Config) -> None:
    """Those in a project's `addopts` are there for its runs of cases, and may stay."""
    typed = set(map(_option_name, config.invocation_params.args))
    if idle := [option for option in _given_options(config) if typed & {option, _prefixed(option)}]:
        raise InputError(
            f"{listed(idle)} would select nothing: these paths hold ordinary tests, and no case file. "
            "Add a case file, or leave the paths out to run the suite's cases"
        )


def _has_own_tests(config: pytest.Config) -> bool:
    """Whether a bare `pytest` here means the project's tests, and not the suite."""
    patterns, passed_over = config.getini("python_files"), config.getini("norecursedirs")
    for start in map(Path, config.args):
        if start.suffix == ".py":
            return True
        for folder, folders, files in os.walk(start):
            if any(fnmatch(file, pattern) for file in files for pattern in patterns):
                return True
            folders[:] = [
                name
                for name in folders
                if not any(fnmatch(name, each) for each in passed_over)
                and not Path(folder, name, "pyvenv.cfg").exists()
            ]
    return False


def _take_timeout(option: argparse.Namespace) -> str | None:
    if hasattr(option, "kconform_timeout"):
        text: str | None = option.kconform_timeout
        return text
    # The option is pytest-timeout's, which would end the whole run where we end one case.
    seconds, option.timeout = option.timeout, 0
    return None if seconds is None else str(seconds)


def _holds_cases(path: Path) -> bool:
    if not path.is_dir():
        return is_case_file(path) or path.suffix != ".py"
    return (path / "cases").is_dir() or not any(path.rglob("test_*.py"))
