"""What a claim asks of a run as a whole: one build, no emulation, the standard references, each case once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from kconform import __version__
from kconform.signoff.claim import Claim
from kconform.signoff.package import Submission
from kconform.signoff.refusal import MISSING_CASES, Refusal, of_cases
from kconform.text import listed


def run_refusals(submission: Submission, claim: Claim) -> Iterator[Refusal]:
    files = submission.files
    if notes := [note for file in files for note in file.emulation]:
        yield Refusal("emulation", f"a stand-in for the hardware ran these cases: {notes[0]}")
    if replaced := sorted({op for file in files for op in file.replaced_references}):
        yield Refusal("replaced reference", f"a private suite defined {listed(replaced)} anew")
    elif any(
        file.kconform == __version__ and file.run.get("references_hash") != claim.references_hash
        for file in files
    ):
        yield Refusal(
            "replaced reference", f"the run's references are not those of this kconform {__version__}"
        )
    if cause := next(_unlike_builds(submission), None):
        yield Refusal("unlike builds", cause)


def _unlike_builds(submission: Submission) -> Iterator[str]:
    first = submission.first
    for file in submission.files:
        if differing := [name for name, value in file.build.items() if value != first.build[name]]:
            yield f"the shards {first.title} and {file.title} differ in {listed(differing)}"
        for host, hardware, versions in file.other_hosts:
            if (hardware, versions) != (file.hardware, file.versions):
                yield f"the host {host} has another device or other versions than the first host"
        own_type, own_name = file.device.partition(":")[0], file.run.get("device_name")
        for result in file.results:
            device, name = str(result.get("device", own_type)), result.get("device_name", own_name)
            if (device.partition(":")[0], name) != (own_type, own_name):
                yield f"{result['case']} ran on {device} ({name}), in a run on {file.device} ({own_name})"


def coverage_refusals(
    submission: Submission, claim: Claim, due: Collection[str], is_part: bool
) -> Iterator[Refusal]:
    """`due` has the ids that these files must hold."""
    times = Counter(result["case"] for result in submission.results)
    ran = {result["case"] for result in submission.results if result["status"] != "not_run"}
    if missing := [case for case in due if case not in ran]:
        yield of_cases(MISSING_CASES, dict.fromkeys(missing, _why_missing(submission, missing[0], is_part)))
    if doubled := {case: f"it has {number} results" for case, number in times.items() if number > 1}:
        yield of_cases("doubled cases", doubled)
    if foreign := [case for case in times if case not in claim.requirements]:
        yield of_cases("foreign cases", dict.fromkeys(foreign, "the claim does not require it"))


def _why_missing(submission: Submission, case: str, is_part: bool) -> str:
    for result in submission.results:
        if result["case"] == case:
            return f"it did not run: {result.get('message')}"
    if not is_part and (
        shards := [f"{each}/{submission.first.shards}" for each in submission.missing_shards]
    ):
        return f"there are no results of shard {listed(shards, 'or')} with the label {submission.first.label}"
    if any(len(file.results) < (file.planned or 0) for file in submission.files):
        return "the results end before it; --resume finishes a run that was stopped"
    return "the run left it out; options that select cases cannot narrow a claim"
