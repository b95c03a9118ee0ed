"""`kconform profile`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

import click

from kconform.cli.options import run_options
from kconform.cli.progress import occasional_progress
from kconform.errors import InputError, Place
from kconform.flags import split_names
from kconform.suite.discovery import Suites
from kconform.suite.profiles import folder_of, load_profile
from kconform.suite.profiles.definition import PROFILE_FILE, read_feature_name, read_name
from kconform.suite.selection import Selection, level_for
from kconform.text import count, listed

_PATH = click.Path(path_type=Path)
_HASHED = "hashed the inputs of"


@click.group("profile")
def command() -> None:
    """Make a profile of your own: a frozen list of cases for a vendor to meet."""


@command.command("new")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option("--out", metavar="DIR", required=True, type=_PATH, help="A new folder for the profile.")
@click.option("--name", metavar="TEXT", help="Stands on the certificate. Default: the folder's name.")
@click.option("--description", metavar="TEXT", help="What the profile is for.")
@click.option("--feature", metavar="TAG", multiple=True, help="Make that tag's cases optional; repeatable.")
@run_options("--level", "--suite")
def new(
    paths: tuple[Path, ...],
    out: Path,
    name: str | None,
    description: str | None,
    feature: tuple[str, ...],
    level: str | None,
    suite: tuple[str, ...],
) -> None:
    """Make a profile from case files, such as one that `kconform from-model` wrote.

    PATH is a case file, or a folder of them. Hand the new folder to the vendor.
    """
    suites = Suites(suite)
    selection = Selection(paths, level_for(level))
    files = selection.files(suites)
    name = _checked("the profile's name (--name)", read_name, name or out.name)
    features = [_checked("--feature", read_feature_name, tag) for tag in split_names(feature)]
    from kconform.suite.profiles.authoring import new_profile

    new_profile(
        suites,
        files,
        out,
        name=name,
        description=description or f"The cases of {listed([file.name for file in files])}.",
        level=selection.level,
        features=features,
        progress=occasional_progress(_HASHED),
    )
    _show(suites, out)


@command.command("pin")
@click.argument("path", metavar="DIR", type=_PATH)
@run_options("--suite")
def pin(path: Path, suite: tuple[str, ...]) -> None:
    """Write a profile's lock file from the cases in its folder.

    If the cases have changed, this is another profile: results of the earlier one do not verify against it.
    """
    suites = Suites(suite)
    if not (folder := folder_of(path)):
        raise InputError(f"not a profile, which is a folder with a {PROFILE_FILE}", Place(path))
    from kconform.suite.profiles.authoring import pin_profile

    pin_profile(suites, folder, occasional_progress(_HASHED))
    _show(suites, folder)


def _checked(what: str, read: Callable[[str], str], text: str) -> str:
    try:
        return read(text)
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None


def _show(suites: Suites, folder: Path) -> None:
    profile = load_profile(suites, folder.absolute())
    core = count(len(profile.requirements()), "case")
    click.echo(f"Pinned {profile.name}, with digest {profile.digest}. Its core has {core}.")
    click.echo(f"Next: kconform run --profile {shlex.quote(click.format_filename(folder))} --backend NAME")
