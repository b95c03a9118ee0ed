"""What a deep examination prints."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import click

from kconform.doctor.assumptions import Assumption, Standing
from kconform.doctor.probing import ProbeResult
from kconform.results.records import FINDINGS, Result
from kconform.text import clean, count, one_line
from kconform.worker.channel import Message

_COLOURS = {"passed": "green", "confirmed": "green", "unsettled": "yellow", "in doubt": "red"}
_COLOURS |= dict.fromkeys(FINDINGS, "red")
_INDENT = " " * 15


def say(text: str, colour: str | None = None) -> None:
    click.secho(clean(text, len(text)), fg=colour)


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _entry(status: str, text: str, *details: str) -> None:
    first, _, rest = clean("\n".join([text, *details])).partition("\n")
    click.echo(f"  {click.style(f'{status:<13}', fg=_COLOURS.get(status))}{first}")
    if rest:
        click.echo(textwrap.indent(rest, _INDENT))


def show_start(backend: str, info: Message) -> None:
    if "unavailable" in info:
        say(f"{backend} cannot start: {info['unavailable']}", "red")
    else:
        versions = ", ".join(f"{library} {version}" for library, version in info["versions"].items())
        say(f"{backend} on {info['device']}, {info['device_name']}: {versions}")


def show_probe(probe: ProbeResult) -> None:
    _entry(probe["status"], f"{probe['name']}: {probe['message']}", probe.get("consequence", ""))


def show_assumptions(assumptions: Sequence[Assumption], called: int, cases: int) -> None:
    order = get_args(Standing)
    for each in sorted(assumptions, key=lambda each: (order.index(each["standing"]), each.get("op", ""))):
        subject = each.get("op") or Path(each["stated_at"][0]).name
        _entry(each["standing"], f"{subject}: {each['text']}", each.get("reason", ""))
    standings = Counter(each["standing"] for each in assumptions)
    total = ", ".join(f"{standings[name]} {name}" for name in order if standings[name]) or "none was found"
    say(f"  After a look at {called:,} of {count(cases, 'case')}: {total}.")


def show_results(results: Sequence[Result], rerun: Sequence[str]) -> None:
    if not (findings := [each for each in results if each["status"] in FINDINGS]):
        return
    heading(
        f"{count(len(findings), 'finding')} in {count(len(results), 'judged case')}; the first of each op"
    )
    for each in {each["op"]: each for each in reversed(findings)}.values():
        _entry(each["status"], one_line(each["message"]), shlex.join([*rerun, each["case"]]))
