"""index.html and summary.md, and the page of a diff."""

from __future__ import annotations

from typing import TextIO

from kconform.reports import accuracy, coverage, page_data, release, time_plots
from kconform.reports.changes import KINDS, Changes
from kconform.reports.failure_groups import find_groups, gist
from kconform.reports.merge import MergedRuns
from kconform.reports.rendering import templates
from kconform.reports.speed_changes import races
from kconform.reports.triage import Triage
from kconform.reports.warnings import run_warnings
from kconform.reports.watched import Watched


def write(merged: MergedRuns, html: TextIO, summary: TextIO, changes: Changes | None = None) -> None:
    groups = find_groups(merged)
    watches = [source.path for source in merged.sources if source.is_watch]
    warnings, required = run_warnings(merged), coverage.required(merged)
    facts = {
        "watched": Watched(watches) if watches else None,
        "merged": merged,
        "devices": merged.devices,
        "warnings": warnings,
        "FEW_DEVICES": release.FEW_DEVICES,
        "answer": release.answer(merged.devices, changes, warnings),
        "device_rows": release.device_rows(merged.devices, groups, required, changes),
        "matrix": coverage.Matrix(merged),
        "legend": coverage.LEGEND,
        "unsupported": coverage.unsupported(merged),
        "required": required,
        "lacks_kernel": coverage.lacks_kernel,
        "gist": gist,
        "groups": groups,
        "triage": Triage(merged) if groups else None,
        "accuracy": accuracy.by_op(merged),
        "bins": accuracy.BINS,
        "times": time_plots.by_op(merged),
        "not_timed": time_plots.reasons_not_timed(merged),
        "races": races(merged),
        "changes": changes,
        "KINDS": KINDS,
        "blocks": page_data.blocks(merged, groups, changes),
    }
    html.writelines(templates.get_template("report.html.j2").generate(facts))
    summary.writelines(templates.get_template("summary.md.j2").generate(facts))


def write_diff(changes: Changes, file: TextIO) -> None:
    file.writelines(templates.get_template("diff.html.j2").generate(changes=changes, KINDS=KINDS))
