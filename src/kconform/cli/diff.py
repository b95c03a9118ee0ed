"""`kconform diff`: what changed between two runs."""

from __future__ import annotations

from pathlib import Path

import click

from kconform.cli.startup import seldom_collect_garbage
from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS


@click.command("diff")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--html",
    "--out",
    "html",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the changes as a page too. A folder gets diff.html.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on grown error too, though it is within the limit.")
def command(old: Path, new: Path, html: Path | None, strict: bool) -> None:
    """Show new failures, fixes, lost coverage, grown error and changes of speed.

    OLD and NEW are results files, or folders that hold some at any depth. Exits 1 on a regression: a new
    failure, lost coverage, a slowdown, or a run that is newly incomplete. Also if a newly run case fails.
    """
    from kconform.reports import changes, page, terminal
    from kconform.reports.merge import merge
    from kconform.results.files import find_results, replacing

    seldom_collect_garbage()
    changed = changes.compare(merge(find_results([old])), merge(find_results([new])), [old], [new])
    if html and (html.is_dir() or not html.suffix):
        html /= "diff.html"
    terminal.show_changes(changed, html)
    if html:
        with replacing(html) as file:
            page.write_diff(changed, file)
    fails = changed.has_findings or (strict and changed.by_kind["grew"])
    raise SystemExit(FINDINGS_MADE if fails else NO_FINDINGS)
