"""A claim's verdict for a report. It comes from the certificate, so it needs no profile and no torch."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kconform.reports.columns import Column, ProfileVerdict
from kconform.results.consistency import contradiction
from kconform.signoff.certificate_files import (
    CONFORMS,
    FAILS,
    find_certificates,
    read_certificate,
    refusals_of,
)
from kconform.signoff.package import Submission, is_whole_pass, submissions_in
from kconform.signoff.waivers import waiver_refusals
from kconform.text import clean, listed, one_line

_UNDECIDED = "no certificate covers all these results; `kconform verify --out` writes one"


def profile_verdict(device: Column, folders: Sequence[Path], out: Path) -> ProfileVerdict | None:
    """Certificates are looked for in `folders`, beside the results, and in the report's folder `out`."""
    paths = [source.path for source in device.sources if "profile" in source.header]
    if not paths:
        return None
    files = find_certificates([out, *folders, *(path.parent for path in paths)], ".json")
    verdicts = [_verdict(submission, files, out) for submission in submissions_in(paths)]
    # Runs of several profiles share a column, and the worst stands for them.
    worst = min(verdicts, key=lambda each: (False, None, True).index(each.holds))
    return worst._replace(
        name=listed(list(dict.fromkeys(each.name for each in verdicts if each.holds == worst.holds)))
    )


def _verdict(submission: Submission, files: Sequence[Path], out: Path) -> ProfileVerdict:
    """One refusal is enough, whatever other certificates say: a shard's, or a verifier's beside the run's."""
    name, label = submission.first.profile_name, submission.first.label
    of_shards = [Submission([file]).digest for file in submission.files]
    conforming = ""
    for file in files:
        stated = read_certificate(file)
        digests = of_shards if stated.get("shard") else [submission.digest]
        is_own = (stated.get("label"), stated.get("profile")) == (label, name)
        if not is_own or stated.get("results_digest") not in digests:
            continue
        link = Path(os.path.relpath(file.with_suffix(".html"), out)).as_posix()
        if stated.get("verdict") == FAILS:
            return ProfileVerdict(name, False, one_line("; ".join(refusals_of(stated)), 300), link)
        if stated.get("verdict") == CONFORMS and not stated.get("shard"):
            conforming = conforming or link
    if not conforming:
        return ProfileVerdict(name, None, _UNDECIDED)
    objection = _objection(submission)
    return ProfileVerdict(name, not objection, one_line(objection, 300), conforming)


def _objection(submission: Submission) -> str:
    """What the lines alone show against a certificate: it was edited, or a waiver has expired since."""
    known = [result for result in submission.results if result["status"] == "xfailed"]
    unmet = (
        result["case"]
        for result in submission.results
        if result["status"] != "xfailed" and (not is_whole_pass(result) or contradiction(result))
    )
    if case := next(unmet, None):
        return f"the certificate disagrees with the result of {clean(case)}"
    if any(file.emulation or file.replaced_references for file in submission.files):
        return "the certificate disagrees with the run, which was emulated or had another reference"
    return str(next(waiver_refusals(known, Counter(result["op"] for result in submission.results)), ""))
