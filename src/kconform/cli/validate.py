"""`kconform validate`."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path

import click

from kconform.cli.options import run_options
from kconform.errors import InputError, Place, unknown
from kconform.exit_codes import BAD_INPUT
from kconform.suite.discovery import Suites, is_case_file, is_suite
from kconform.suite.profiles import folder_of, load_profile
from kconform.suite.selection import Selection
from kconform.text import count


@click.command("validate")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@run_options("--suite")
def command(paths: tuple[Path, ...], suite: tuple[str, ...]) -> None:
    """Check case files, known-failure files and profiles, without running anything.

    PATH is a file, a folder of them, or a suite; without one, every suite is checked.
    """
    from kconform.suite.entry import read_entries
    from kconform.suite.expectations import read_known_failures
    from kconform.suite.plan import expand_entries

    suites = Suites([*suite, *filter(is_suite, paths)])
    errors: list[InputError] = []
    entries = []
    for file in _files(suites, paths or tuple(suites.roots)):
        try:
            if folder_of(file):
                click.echo(f"{file}: {_checked_profile(suites, file)}")
            elif _is_expectation_file(file):
                click.echo(f"{file}: {len(read_known_failures(file, suites))} known failures")
                _check_backend_name(suites, file)
            else:
                found = list(read_entries(file, suites))
                click.echo(f"{file}: {len(expand_entries(suites, found))} cases")
                entries.append(found)
        except InputError as error:
            errors.append(error)
    for each in errors:
        click.echo(f"error: {each}", err=True)
    if errors:
        sys.exit(BAD_INPUT)
    # Two files for one op can make the same case.
    files = Counter(op for found in entries for op in {entry.op.name for entry in found})
    expand_entries(suites, (entry for found in entries for entry in found if files[entry.op.name] > 1))


def _checked_profile(suites: Suites, path: Path) -> str:
    profile = load_profile(suites, path.absolute())
    counts = [len(profile.requirements(dtype, profile.features)) for dtype in profile.dtypes]
    return f"the profile {profile.name}, with {count(counts[0], 'case')} as pinned; digest {profile.digest}"


def _check_backend_name(suites: Suites, file: Path) -> None:
    """Under any other name than its backend's, a suite's known failures would never be read."""
    backends = sorted(suites.modules("backends"))
    in_a_suite = file.resolve().parent in (root / "backends" for root in suites.roots)
    if in_a_suite and (name := file.name.rsplit(".", 2)[0]) not in backends:
        raise InputError(unknown("backend", name, backends), Place(file))


def _is_expectation_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not is_case_file(path)


def _files(suites: Suites, paths: tuple[Path, ...]) -> list[Path]:
    files = []
    for path in paths:
        if folder_of(path):
            files.append(path)
            continue
        folder = path / "backends" if is_suite(path) else path
        expectations = sorted(filter(_is_expectation_file, folder.glob("*"))) if folder.is_dir() else []
        if (path / "cases").is_dir() or not (expectations or is_suite(path)):
            files += Selection([path]).files(suites)
        files += expectations
        files += sorted(filter(folder_of, (path / "profiles").glob("[!.]*")))
    return list({file.resolve(): file for file in files}.values())
