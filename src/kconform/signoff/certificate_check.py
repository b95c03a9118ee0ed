"""Holding the certificates in a package against those that its results give."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jinja2 import TemplateError

from kconform import __version__
from kconform.results.store import MALFORMED
from kconform.signoff.certificate import certificate_of
from kconform.signoff.certificate_files import (
    FAILS,
    Certificate,
    find_certificates,
    page,
    read_certificate,
    read_text,
    refusals_of,
)
from kconform.signoff.decision import Decision, decide
from kconform.signoff.package import Submission
from kconform.signoff.refusal import Refusal, is_mendable
from kconform.text import listed

_KIND = "certificate disagrees"
_OF_THE_VERDICT = ("verdict", "refusals", "features_met")
_ABSENT = object()


def certificate_refusals(
    decisions: Sequence[Decision], folders: Sequence[Path], undecided: Collection[tuple[str, str]]
) -> list[tuple[Decision, Refusal]]:
    """Each with the claim that the certificate is most like. `undecided` has further labels and profiles."""
    true = [(decision, certificate) for decision in decisions for certificate in _certificates(decision)]
    stems = {
        path.with_suffix("") for suffix in (".json", ".html") for path in find_certificates(folders, suffix)
    }
    found = []
    for stem in sorted(stems) if true else ():
        data, html = (stem.with_name(stem.name + suffix) for suffix in (".json", ".html"))
        candidates = true
        if data.is_file():
            stated = read_certificate(data)
            if (str(stated.get("label")), str(stated.get("profile"))) in undecided:
                continue
            if _is_mendable(stated) and _is_its_page(html, stated):
                continue
            candidates = [min(true, key=lambda each: len(_differences(stated, *each)))]
            if keys := _differences(stated, *candidates[0]):
                cause = f"differs from the results in {listed(keys)}" if stated else "is not a certificate"
                found.append((candidates[0][0], Refusal(_KIND, f"{data} {cause}")))
                continue
        # A refused claim's page holds the refusals of its day, and another release has another page.
        comparable = all(not each.refusals and made["kconform"] == __version__ for each, made in candidates)
        if comparable and html.is_file() and read_text(html) not in (page(made) for _, made in candidates):
            found.append((candidates[0][0], Refusal(_KIND, f"{html} is not the page that the results give")))
    return found


def _is_mendable(stated: Certificate) -> bool:
    """Whether it records an earlier refusal that the right options, or a whole copy, do away with."""
    refusals = refusals_of(stated)
    return stated.get("verdict") == FAILS and bool(refusals) and all(map(is_mendable, refusals))


def _is_its_page(html: Path, stated: Certificate) -> bool:
    with suppress(*MALFORMED, TemplateError):
        return not html.is_file() or read_text(html) == page(stated)
    return False


def _certificates(decision: Decision) -> Iterator[Certificate]:
    """Of the whole claim, and of each shard alone."""
    yield certificate_of(decision)
    for file in decision.submission.files:
        if file.shards > 1:
            yield certificate_of(decide(Submission([file]), decision.claim, is_part=True))


def _differences(stated: Certificate, decision: Decision, true: Certificate) -> list[str]:
    # Where the claim fails anyway, to say that the verdict differs would only repeat that.
    passed_over = _OF_THE_VERDICT if decision.refusals else ()
    keys = (key for key in true | stated if key not in passed_over)
    return [f"`{key}`" for key in keys if stated.get(key, _ABSENT) != true.get(key, _ABSENT)]
