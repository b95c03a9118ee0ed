"""Making a profile from case files, and pinning one anew."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from kconform.errors import InputError, Place, unknown
from kconform.flags import LEVELS
from kconform.results.files import refuse_existing, replacing
from kconform.suite.discovery import Suites, is_case_file
from kconform.suite.entry import Entry, read_entries
from kconform.suite.profiles.definition import PROFILE_FILE, Definition, Feature, read_definition
from kconform.suite.profiles.lookup import profile_folders
from kconform.suite.profiles.pinning import Progress, compute_pins
from kconform.suite.profiles.pins import LOCK_FILE, lock_text

_CORE_DTYPES = ("bfloat16", "float16")


def pin_profile(suites: Suites, folder: Path, progress: Progress) -> None:
    definition = read_definition(folder)
    _refuse_standard_name(definition.name, folder, Place(folder / PROFILE_FILE))
    text = lock_text(compute_pins(suites, definition, progress))
    with replacing(folder / LOCK_FILE) as file:
        file.write(text)


def new_profile(
    suites: Suites,
    files: Sequence[Path],
    folder: Path,
    *,
    name: str,
    description: str,
    level: str,
    features: Sequence[str],
    progress: Progress,
) -> None:
    """The files are copied as they are, and only once all their cases are pinned."""
    refuse_existing(folder)
    _refuse_standard_name(name, folder, None)
    copies = _copy_names(files)
    entries = [entry for file in files for entry in read_entries(file, suites)]
    if not (entries := [each for each in entries if LEVELS.index(each.level) <= LEVELS.index(level)]):
        raise InputError(f"no case is at level {level} or below: choose another --level")
    first_places = {tag: entry.place for entry in reversed(entries) for tag in entry.tags}
    for tag in features:
        if tag not in first_places:
            raise InputError(f"--feature: {unknown('tag', tag, sorted(first_places))}")
    tagged = {tag: Feature(tag, f"The cases tagged {tag}.", first_places[tag]) for tag in features}
    definition = Definition(folder, tuple(files), name, description, _dtypes(entries), level, tagged)
    texts = {
        PROFILE_FILE: _profile_text(definition),
        LOCK_FILE: lock_text(compute_pins(suites, definition, progress)),
    }
    for file_name, text in texts.items():
        with replacing(folder / file_name) as written:
            written.write(text)
    for file_name, file in copies.items():
        shutil.copyfile(file, folder / file_name)


def _refuse_standard_name(name: str, folder: Path, place: Place | None) -> None:
    if profile_folders(Suites()).get(name, folder.resolve()) != folder.resolve():
        raise InputError(f"{name} is the name of a standard profile: give this one another", place)


def _copy_names(files: Sequence[Path]) -> dict[str, Path]:
    copies: dict[str, Path] = {}
    for file in files:
        if not file.is_file():
            raise InputError("is not a plain file, so it cannot be copied into a profile", Place(file))
        is_found_again = is_case_file(file) and file.name != PROFILE_FILE and not file.name.startswith(".")
        name = file.name if is_found_again else f"{file.stem.lstrip('.')}_cases.yaml"
        if (first := copies.setdefault(name, file)) != file:
            raise InputError(f"{first} has the same name: rename one of them", Place(file))
    return copies


def _dtypes(entries: Sequence[Entry]) -> tuple[str, ...]:
    """The vendor gets a choice only if no entry would be lost by it."""
    narrow = [entry.dtypes for entry in entries if set(entry.dtypes) & set(_CORE_DTYPES)]
    shared = tuple(dtype for dtype in _CORE_DTYPES if narrow and all(dtype in each for each in narrow))
    return shared or (entries[0].dtypes[0],)


def _profile_text(definition: Definition) -> str:
    fields = {
        "name": definition.name,
        "description": definition.description,
        "dtypes": list(definition.dtypes),
        "level": definition.level,
        "features": {name: feature.description for name, feature in definition.features.items()},
    }
    return yaml.safe_dump(
        {key: each for key, each in fields.items() if each}, sort_keys=False, allow_unicode=True
    )
