"""`kconform report`: merge runs into one report."""

from __future__ import annotations

from pathlib import Path

import click

from kconform.cli.startup import seldom_collect_garbage


@click.command("report")
@click.argument("runs", nargs=-1, required=True, metavar="DIR...", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="reports/merged",
    show_default=True,
    metavar="DIR",
    help="Where to write index.html, results.csv, summary.md, pytest.html and junit.xml.",
)
@click.option(
    "--baseline",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Earlier runs, such as the last release's: the report then shows what changed.",
)
@click.option(
    "--require-all",
    is_flag=True,
    help="Unsupported cases, known failures and forward-only cases are findings.",
)
def command(runs: tuple[Path, ...], out: Path, baseline: tuple[Path, ...], require_all: bool) -> None:
    """Merge runs from any number of machines and shards into one report.

    Each DIR is a results file, or a folder that holds some at any depth. Exits 0 without findings,
    1 on a finding, an incomplete run or a failed claim to a profile, and 3 if a device
    could not start or verified nothing.
    """
    from kconform.reports import build, changes, columns, terminal
    from kconform.reports.merge import merge
    from kconform.results.files import find_results
    from kconform.signoff.reported import profile_verdict

    seldom_collect_garbage()
    old_files = find_results(baseline)
    # A baseline may be kept inside a folder that is merged.
    old = {file.resolve() for file in old_files}
    files = find_results(runs)
    merged = merge([file for file in files if file.resolve() not in old] or files, require_all)
    for device in merged.devices:
        device.profile = profile_verdict(device, runs, out)
    changed = changes.compare(merge(old_files), merged, baseline, runs) if baseline else None
    index = build.write_all(merged, out, changed)
    terminal.show_report(merged, changed, index)
    raise SystemExit(columns.exit_code(merged.devices))
