"""A claim's verdict for a report. It comes from the certificate, so it needs no profile and no torch."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kconform.reports.columns import Column, ProfileVerdict
from kconform.reports.rows import texts_of
from kconform.results.consistency import contradiction
from kconform.signoff.certificate_files import CONFORMS, FAILS, find_certificates, read_certificate
from kconform.signoff.package import Submission, is_whole_pass, submissions_in
from kconform.signoff.waivers import waiver_refusals
from kconform.text import listed, one_line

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
    first = submission.first
    # One shard that fails is enough to fail the claim.
    digests = [submission.digest, *(Submission([file]).digest for file in submission.files)]
    for file in files:
        stated = read_certificate(file)
        is_own = (stated.get("label"), stated.get("profile")) == (first.label, first.profile_name)
        link = Path(os.path.relpath(file.with_suffix(".html"), out)).as_posix()
        if is_own and stated.get("verdict") == FAILS and stated.get("results_digest") in digests:
            refusals = texts_of(stated["refusals"]) if isinstance(stated.get("refusals"), list) else []
            return ProfileVerdict(first.profile_name, False, one_line("; ".join(refusals), 300), link)
        if is_own and stated.get("verdict") == CONFORMS and stated.get("results_digest") == submission.digest:
            objection = _objection(submission)
            return ProfileVerdict(first.profile_name, not objection, one_line(objection, 300), link)
    return ProfileVerdict(first.profile_name, None, _UNDECIDED)


def _objection(submission: Submission) -> str:
    """What the lines alone show against a certificate: it was edited, or a waiver has expired since."""
    known = [result for result in submission.results if result["status"] == "xfailed"]
    unmet = (
        result["case"]
        for result in submission.results
        if result["status"] != "xfailed" and (not is_whole_pass(result) or contradiction(result))
    )
    if case := next(unmet, None):
        return f"the certificate disagrees with the result of {texts_of(case)[0]}"
    if any(file.emulation or file.replaced_references for file in submission.files):
        return "the certificate disagrees with the run, which was emulated or had another reference"
    return str(next(waiver_refusals(known, Counter(result["op"] for result in submission.results)), ""))
