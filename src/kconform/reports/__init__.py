"""Reports, made from results files alone. Importing this package loads neither pandas nor torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from kconform.errors import InputError

if TYPE_CHECKING:
    from kconform.reports.columns import Column, ProfileVerdict

    ClaimReader = Callable[[Column], ProfileVerdict | None]

NO_PYTEST_PAGE = "pytest.html was skipped, because pytest-html is not installed."


def has_pytest_html() -> bool:
    """Machines without a network often lack it, and only one page needs it."""
    return find_spec("pytest_html") is not None


def preload() -> None:
    """Do the slow imports now, so that `write_reports` is quick later."""
    from kconform.reports import build

    build.warm_up()


def write_reports(results_files: Sequence[Path], out: Path, claims: ClaimReader | None = None) -> Path:
    """Write index.html, results.csv, summary.md, pytest.html and junit.xml. Returns index.html's path."""
    from kconform.reports import build, merge

    merged = merge.merge(results_files)
    for device in merged.devices:
        device.profile = claims(device) if claims else None
    return build.write_all(merged, out)


def write_folder_reports(
    out: Path, own: Sequence[Path], claims: ClaimReader | None = None
) -> tuple[Path | None, list[str]]:
    """At the end of a run, whose results files are `own`. Gives index.html's path, and notes for the user."""
    notes = [] if has_pytest_html() else [NO_PYTEST_PAGE]
    try:
        try:
            # Runs with other labels may share the folder, and stay in its reports.
            return write_reports(sorted(out.glob("*.jsonl")), out, claims), notes
        except InputError as error:
            notes.append(f"Left out of the report: {error}")
            return write_reports(own, out, claims), notes
    except (InputError, OSError) as error:
        notes.append(f"The results are in {out}, but no report could be written: {error}")
    except KeyboardInterrupt:
        notes.append(f"The results are in {out}; `kconform report` makes the reports.")
    return None, notes
