"""Reports, made from results files alone. Importing this package loads neither pandas nor torch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path


def preload() -> None:
    """Do the slow imports now, so that `write_reports` is quick later."""
    from kconform.reports import build

    build.warm_up()


def write_reports(results_files: Sequence[Path], out: Path) -> Path:
    """Write index.html, results.csv, summary.md, pytest.html and junit.xml. Returns index.html's path."""
    from kconform.reports import build, merge

    return build.write_all(merge.merge(results_files), out)
