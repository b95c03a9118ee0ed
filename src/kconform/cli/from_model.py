"""`kconform from-model`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from kconform.cli.options import run_options
from kconform.results.files import refuse_existing, replacing
from kconform.suite.discovery import Suites
from kconform.text import count, slug

_PATH = click.Path(path_type=Path)


@click.command("from-model")
@click.argument("config", metavar="CONFIG_JSON", type=_PATH)
@click.option(
    "--tp",
    metavar="N",
    type=click.IntRange(min=1),
    default=1,
    help="Split the model over N tensor-parallel ranks.",
)
@click.option("--train", is_flag=True, help="Add the backward passes, the loss and the optimiser.")
@click.option("--out", metavar="FILE", type=_PATH, help="A new file to write. Default: print.")
@click.option("--dtype", metavar="DTYPE", help="The dtype of the cases. Default: the config's.")
@click.option("--family", metavar="TYPE", help="Read the config as this model_type.")
@click.option("--name", metavar="TEXT", help="Starts each case's name. Default: the model_type.")
@run_options("--suite")
def command(
    config: Path,
    tp: int,
    train: bool,
    out: Path | None,
    dtype: str | None,
    family: str | None,
    name: str | None,
    suite: tuple[str, ...],
) -> None:
    """Write the cases for a model's kernels, from its Hugging Face config.json.

    CONFIG_JSON is the file, or the folder that holds it. How many of the model's kinds of kernel are
    covered, which are not, what was cut to fit a host and each default that was assumed are listed at the
    top of the case file and on standard error.
    """
    suites = Suites(suite)
    if out:
        refuse_existing(out)
    from kconform.models.case_file import ModelCaseFile
    from kconform.models.config import read_config
    from kconform.models.families import plan_model

    model = plan_model(suites, read_config(config), tp, family, dtype, train)
    cases = ModelCaseFile(suites, model, slug(name or model.family + (f"_tp{tp}" if tp > 1 else "")))
    if out:
        with replacing(out) as file:
            file.write(cases.text())
    else:
        click.echo(cases.text(), nl=False)
    for line in cases.notes():
        click.echo(line, err=True)
    if out:
        shown = click.format_filename(out)
        wrote = count(cases.cases, "case")
        click.echo(f"\nWrote {wrote} to {shown}. Next: kconform run {shlex.quote(shown)}", err=True)
