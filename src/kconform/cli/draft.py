"""`kconform draft`: known-failure entries from a run."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("draft")
@click.argument("runs", nargs=-1, required=True, metavar="DIR...", type=click.Path(path_type=Path))
@click.option("--backend", metavar="NAME", help="The backend to draft for, if several have failures.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", help="A new file to write. Default: print."
)
def command(runs: tuple[Path, ...], backend: str | None, out: Path | None) -> None:
    """Draft known-failure entries for a run's failures, for you to add the reasons.

    The entries cover every case that failed, crashed or timed out, and none that passed.
    """
    from kconform.reports import drafts
    from kconform.reports.merge import merge
    from kconform.results.files import find_results, refuse_existing, replacing

    if out:
        refuse_existing(out)
    merged = merge(find_results(runs))
    text = drafts.draft(merged, drafts.failing_backend(merged, backend))
    if not text:
        click.echo("No case failed, crashed or timed out, so there is nothing to draft.", err=True)
    elif out:
        with replacing(out) as file:
            file.write(text)
        click.echo(f"Wrote {click.format_filename(out)}. Give each entry its reason.", err=True)
    else:
        click.echo(text, nl=False)
