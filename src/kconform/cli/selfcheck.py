"""`kconform selfcheck`."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from kconform.cli.options import run_options
from kconform.cli.selected_cases import PROFILE_HELP, selected_cases
from kconform.cli.startup import restart_as_a_worker
from kconform.exit_codes import FINDINGS_MADE, NOT_VERIFIED
from kconform.flags import split_names
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection, level_for
from kconform.worker.process import usable_cores


@click.command("selfcheck")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@run_options(
    "--op", "--level", "--tag", "--case", "--suite", "--profile", "--feature", "--dtype", helps=PROFILE_HELP
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 1000),
    default=2,
    show_default=True,
    help="How many seeds the correct kernels meet on each small case.",
)
@click.option(
    "--sample",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="The correct kernels meet only one case in N. Implies --only-kconform.",
)
@click.option("--only-kconform", is_flag=True, help="Do not score the other rules. This is much faster.")
@click.option("--jobs", type=click.IntRange(1), help="Processes to use. Default: one for each core.")
@click.option("--json", "json_file", type=click.Path(path_type=Path), help="Also write the scores there.")
@click.option("--verbose", "-v", is_flag=True, help="List every finding.")
def command(
    paths: tuple[Path, ...],
    op: tuple[str, ...],
    level: str | None,
    tag: tuple[str, ...],
    case: tuple[str, ...],
    suite: tuple[str, ...],
    profile: str | None,
    feature: tuple[str, ...],
    dtype: str | None,
    seeds: int,
    sample: int | None,
    only_kconform: bool,
    jobs: int | None,
    json_file: Path | None,
    verbose: bool,
) -> None:
    """Count the planted faults that the cases catch, and the correct kernels that they fail.

    PATH is a case file or folder; without one, every suite's cases. No accelerator is needed.
    """
    restart_as_a_worker()
    from kconform.results.files import replacing
    from kconform.selfcheck.jobs import run_jobs
    from kconform.selfcheck.rules import RULES, SUITE
    from kconform.selfcheck.scoring import Effort
    from kconform.selfcheck.summary import as_json, show

    suites = Suites(suite)
    selection = Selection(paths, level_for(level, case, profile), split_names(op), split_names(tag), case)
    cases = selected_cases(suites, selection, profile, feature, dtype)
    # FlashAttention's rule needs the plain kernel's error on every case.
    effort = Effort(seeds, sample or 1, (SUITE,) if only_kconform or sample else RULES)
    # Opened first, so that a path that cannot be written does not cost the run.
    with replacing(json_file) if json_file else nullcontext() as file:
        scores = run_jobs(suites, cases, effort, jobs or usable_cores())
        scores.sort(key=lambda score: (score.op, score.dtype))
        if file:
            json.dump(as_json(scores), file, indent=1)
    show(scores, verbose)
    if any(score.missed or score.false_alarms for score in scores):
        sys.exit(FINDINGS_MADE)
    if not any(score.faults or score.correct_runs for score in scores):
        click.echo("Nothing was measured: no selfcheck/ file has a kernel for these cases.", err=True)
        sys.exit(NOT_VERIFIED)
