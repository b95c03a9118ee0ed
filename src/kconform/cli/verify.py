"""`kconform verify`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kconform.cli.progress import occasional_progress
from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS
from kconform.flags import read_seed
from kconform.text import clean

if TYPE_CHECKING:
    from kconform.signoff.verification import Verification

_PATH = click.Path(path_type=Path)


@click.command("verify")
@click.argument("runs", nargs=-1, required=True, metavar="DIR...", type=_PATH)
@click.option("--seed", metavar="N", help="Refuse a run with any other seed than this one, which you chose.")
@click.option(
    "--profile",
    metavar="NAME_OR_DIR",
    multiple=True,
    help="Refuse any other profile; repeatable. Needed for a profile of your own.",
)
@click.option(
    "--feature", metavar="NAME", multiple=True, help="Refuse a claim without this feature; repeatable."
)
@click.option("--dtype", metavar="DTYPE", help="Refuse a claim in another dtype.")
@click.option(
    "--suite", metavar="DIR", multiple=True, help="Your own suite, if your profile has private ops."
)
@click.option("--out", metavar="DIR", type=_PATH, help="Write each claim's certificate there, as for shards.")
def command(
    runs: tuple[Path, ...],
    seed: str | None,
    profile: tuple[str, ...],
    feature: tuple[str, ...],
    dtype: str | None,
    suite: tuple[str, ...],
    out: Path | None,
) -> None:
    """Check the claims of runs with --profile, offline and on any CPU.

    Each DIR is a run's or a shard's folder, or holds some at any depth. Exits 0 only if every claim holds,
    1 if one fails, and 2 if the input cannot be read.
    """
    from kconform.results.files import find_results
    from kconform.signoff.package import is_profile_run, submissions_in
    from kconform.suite.discovery import Suites
    from kconform.suite.profiles import load_profile

    suites, demanded_seed, files = Suites(suite), read_seed(seed), find_results(runs)
    profiles = [load_profile(suites, each) for each in profile]
    submissions = submissions_in(files)
    for file in files:
        if not is_profile_run(file):
            _say(f"{file}: no claim: this run had no --profile", fg="yellow")
    if not submissions:
        raise SystemExit(FINDINGS_MADE)
    from kconform.signoff.verification import Demands, verify

    demands = Demands(profiles, feature, dtype, demanded_seed)
    verification = verify(submissions, runs, suites, demands, occasional_progress("checked"))
    _show(verification, out)
    raise SystemExit(NO_FINDINGS if verification.holds else FINDINGS_MADE)


def _show(verification: Verification, out: Path | None) -> None:
    from kconform.signoff.certificate import certificate_of
    from kconform.signoff.certificate_files import explanation, headline, write_certificate

    for submission, refusal in verification.undecided:
        _say(f"{submission.first.label} fails its claim", fg="red", bold=True)
        _say(f"  {refusal}")
    namesakes: Counter[str] = Counter()
    for decision, notes in verification.decisions:
        certificate = certificate_of(decision)
        _say(headline(certificate), fg="red" if decision.refusals else "green", bold=True)
        for line in (f"Device: {certificate['device']}.", *explanation(certificate), *notes):
            _say(f"  {line}")
        if out:
            namesakes[label := certificate["label"]] += 1
            mark = f"-{namesakes[label]}" if namesakes[label] > 1 else ""
            path = write_certificate(certificate, out, len(verification.decisions) == 1, mark)
            _say(f"  Certificate: {path.absolute()}")
    if verification.holds:
        _say("This proves the answers, not which device made them.")


def _say(text: str, fg: str | None = None, bold: bool = False) -> None:
    # The vendor's text must neither drive the terminal nor start a line of its own.
    click.secho(clean(text).replace("\n", " "), fg=fg, bold=bold)
