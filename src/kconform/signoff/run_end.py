"""What a run with --profile adds: keys of its first line, and at its end the decision and the certificate."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from kconform.errors import InputError
from kconform.results.records import Run
from kconform.signoff.certificate import certificate_of
from kconform.signoff.certificate_files import Certificate
from kconform.signoff.claim import Claim
from kconform.signoff.decision import decide
from kconform.signoff.host import describe_host
from kconform.signoff.package import ProfileResults, Submission, submissions_in
from kconform.verdict.cache import engine_hash


def header_keys(claim: Claim) -> Run:
    return {
        "profile": claim.as_record(),
        "references_hash": claim.references_hash,
        "engine_hash": engine_hash(),
        "host": describe_host(),
    }


def certify(claim: Claim, path: Path) -> Certificate:
    """Of the run in that results file. A shard is a part, unless all the others have ended in its folder."""
    own = Submission([ProfileResults(path)])
    whole = own if own.first.shards == 1 else _with_other_shards(own.first)
    return certificate_of(decide(whole or own, claim, is_part=whole is None))


def _with_other_shards(own: ProfileResults) -> Submission | None:
    # Another run may be writing its first line.
    with suppress(InputError):
        for submission in submissions_in(own.path.parent.glob("*.jsonl")):
            files = submission.files
            is_own = any(file.path == own.path for file in files) and not submission.missing_shards
            if is_own and all(len(file.results) == file.planned for file in files):
                return submission
    return None
