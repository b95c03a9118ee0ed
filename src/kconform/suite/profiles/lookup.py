"""From a profile's name or path to the profile."""

from __future__ import annotations

import os
from pathlib import Path

from kconform.errors import InputError, Place, unknown
from kconform.suite.discovery import Suites
from kconform.suite.profiles.definition import PROFILE_FILE, read_definition
from kconform.suite.profiles.pins import LOCK_FILE
from kconform.suite.profiles.profile import Profile


def profile_folders(suites: Suites) -> dict[str, Path]:
    """By name. Unlike ops and backends, the earlier suite wins, so no standard profile can be replaced."""
    found: dict[str, Path] = {}
    for root in suites.roots:
        for file in sorted(root.glob(f"profiles/[!.]*/{PROFILE_FILE}")):
            found.setdefault(file.parent.name, file.parent)
    return found


def folder_of(path: Path) -> Path | None:
    """The profile's folder, if the path is that, its own file or its lock."""
    folder = path.parent if path.name in (PROFILE_FILE, LOCK_FILE) else path
    return folder if os.path.isfile(folder / PROFILE_FILE) else None


def load_profile(suites: Suites, name_or_path: str | Path) -> Profile:
    definition = read_definition(_locate(suites, name_or_path))
    if not (standard := profile_folders(Suites()).get(definition.name)):
        return Profile(suites, definition)
    profile = Profile(Suites(), definition, is_standard=True)
    if (
        standard != definition.folder
        and Profile(Suites(), read_definition(standard)).digest != profile.digest
    ):
        cause = f"this differs from the standard profile {definition.name}: give it another name"
        raise InputError(cause, Place(definition.folder / PROFILE_FILE))
    return profile


def _locate(suites: Suites, name_or_path: str | Path) -> Path:
    folders, path = profile_folders(suites), Path(os.path.expanduser(name_or_path))
    if folder := folders.get(str(name_or_path)) or folder_of(path):
        return folder
    if os.path.exists(path):
        cause = f"not a profile, which is a folder with a {PROFILE_FILE}; `kconform profile new` makes one"
        raise InputError(cause, Place(path))
    raise InputError(f"{unknown('profile', str(name_or_path), folders)}; there is no such folder either")
