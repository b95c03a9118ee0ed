"""Whether results uphold their claim, as far as their lines show. A run and the verifier share this."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from kconform.results.records import Result
from kconform.signoff.case_rules import case_refusals
from kconform.signoff.claim import Claim
from kconform.signoff.package import Submission
from kconform.signoff.refusal import Refusal
from kconform.signoff.run_rules import coverage_refusals, run_refusals
from kconform.signoff.waivers import waiver_refusals
from kconform.suite.shards import shard_of


@dataclass
class Decision:
    submission: Submission
    claim: Claim
    is_part: bool
    """Only one shard's cases were asked for."""
    due: list[str]
    """The ids that were asked for."""
    results: dict[str, Result]
    """Of the required cases."""
    refusals: list[Refusal]


def decide(submission: Submission, claim: Claim, is_part: bool = False) -> Decision:
    first = submission.first
    cases = shard_of(claim.suites, claim.cases, first.shard, first.shards) if is_part else claim.cases
    due = [case.id for case in cases]
    required = [result for result in submission.results if result["case"] in claim.requirements]
    results = {result["case"]: result for result in required}
    # By the profile's op, whatever the line says.
    known_failures = [
        result | {"op": claim.requirements[case].case.op}
        for case, result in results.items()
        if result["status"] == "xfailed"
    ]
    refusals = [
        *run_refusals(submission, claim),
        *coverage_refusals(submission, claim, due, is_part),
        *case_refusals(submission, claim, required),
        *waiver_refusals(known_failures, Counter(case.op for case in claim.cases)),
    ]
    return Decision(submission, claim, is_part, due, results, refusals)
