"""A run with --profile: its claim, its cases, and its verdict at the end."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kconform.errors import InputError
from kconform.results.records import Run
from kconform.suite.discovery import Suites

if TYPE_CHECKING:
    from kconform.plugin.terminal import Terminal
    from kconform.signoff.claim import Claim


def read_claim(option: argparse.Namespace, suites: Suites, seed: int | None) -> Claim | None:
    if option.kconform_profile is None:
        if option.kconform_feature or option.kconform_dtype:
            raise InputError("--feature and --dtype need --profile; to select a dtype's cases, give -k")
        return None
    from kconform.signoff.claim import Claim
    from kconform.suite.profiles import load_profile

    profile = load_profile(suites, option.kconform_profile)
    return Claim(suites, profile, option.kconform_dtype, option.kconform_feature or (), seed)


def claim_keys(claim: Claim | None) -> Run:
    if claim is None:
        return {}
    from kconform.signoff.run_end import header_keys

    return header_keys(claim)


def certify_runs(claim: Claim, results_files: Sequence[Path], terminal: Terminal) -> bool:
    """Writes each one's certificate, and says whether no claim has failed."""
    from kconform.signoff.certificate_files import FAILS, PART, explanation, headline, write_certificate
    from kconform.signoff.run_end import certify

    verdicts = []
    for path in results_files:
        certificate = certify(claim, path)
        verdicts.append(verdict := certificate["verdict"])
        lines = explanation(certificate)
        try:
            page = write_certificate(certificate, path.parent, is_alone=len(results_files) == 1)
            lines.append(f"Certificate: {page.absolute()}")
        except InputError as error:
            lines.append(f"No certificate was written: {error}. `kconform verify --out` makes one.")
        colour = {FAILS: "red", PART: "yellow"}.get(verdict, "green")
        terminal.claims.append((headline(certificate), colour, lines))
    return bool(verdicts) and FAILS not in verdicts
