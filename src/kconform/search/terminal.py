"""What a search shows while it runs, and at its end."""

from __future__ import annotations

import sys
from collections import Counter

import click

from kconform.progress import Progress
from kconform.results.scope import Scope
from kconform.search.backend_search import BackendSearch
from kconform.search.causes import Cause
from kconform.text import clean, count, listed

_FEW_CASES = 20
_REASONS_SHOWN = 3


def say(text: str, colour: str | None = None) -> None:
    # A kernel's words must not drive the terminal.
    click.secho(clean(text, len(text)), fg=colour, file=sys.stdout)


class Terminal:
    def __init__(self, search: BackendSearch) -> None:
        self._search = search
        self._progress = Progress(self._status, sys.stdout)

    def __enter__(self) -> Terminal:
        header = self._search.header
        if "unavailable" not in header:
            ops = count(len(self._search.searches), "op")
            say(
                f"backend {header['backend']}: searching {ops} on {header['device']}, {header['device_name']}"
            )
        self._progress.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.__exit__()

    def _status(self) -> tuple[float, str]:
        search = self._search
        findings = count(search.record.writer.scope.findings, "finding")
        return search.share_done, f"{count(search.cases, 'case')}, {findings}"

    def found(self, cause: Cause) -> None:
        say(cause.shrunk.case.id, "red")
        for line in cause.lines():
            say(f"  {line}")

    def summarise(self, scope: Scope) -> None:
        search = self._search
        if "unavailable" in search.header:
            return say(f"{search.backend} cannot start: {search.header['unavailable']}", "red")
        width = max(map(len, search.searches), default=0)
        for op, each in search.coverage().items():
            share = f"{each['covered'] / max(1, each['triples']):.0%} of {each['triples']:,} triples"
            given_up = "; given up, as no more cases were taken" * search.searches[op].is_hopeless
            say(f"  {op:{width}} {each['cases']:9,} cases, {share}{given_up}")
        say(f"{search.label}: {scope.headline}", "green" if scope.is_clean else "red")
        for sentence in scope.sentences:
            say(f"  {sentence}")
        if thin := [op for op, each in search.searches.items() if each.judged < _FEW_CASES]:
            say(f"  Under {_FEW_CASES} cases, which says little, in {listed(thin)}.", "yellow")
        discarded = Counter(
            {
                f"{op}: {why}": times
                for op, each in search.searches.items()
                for why, times in each.discarded.items()
            }
        )
        if discarded:
            say(f"  Discarded {count(discarded.total(), 'draw')} that could not be judged, such as:")
        for why, _ in discarded.most_common(_REASONS_SHOWN):
            say(f"    {why[:200]}")
        return None
