"""index.html and summary.md."""

from __future__ import annotations

from typing import TextIO

from kconform.reports.cautions import cautions
from kconform.reports.merge import Merged
from kconform.reports.rendering import templates


def write(merged: Merged, html: TextIO, summary: TextIO) -> None:
    facts = {"devices": merged.devices, "cautions": cautions(merged)}
    html.writelines(templates.get_template("report.html.j2").generate(facts))
    summary.writelines(templates.get_template("summary.md.j2").generate(facts))
