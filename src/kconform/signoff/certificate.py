"""What a certificate says. It follows from the results and the profile, so a verifier can make it again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kconform.reports.rows import texts_of
from kconform.results.records import Result
from kconform.signoff.certificate_files import CONFORMS, FAILS, PART, Certificate
from kconform.signoff.decision import Decision
from kconform.signoff.package import ProfileResults, is_whole_pass
from kconform.signoff.waivers import is_waived, list_waivers
from kconform.suite.profiles import CORE

_NOT_REPORTED = "not reported"
_SCOPE = (
    "The stored outputs prove the answers, not which device made them. "
    "The device, the versions and the other results are the vendor's statement."
)
_STACK = ("driver", "firmware", "toolkit")


def certificate_of(decision: Decision) -> Certificate:
    submission, claim, first = decision.submission, decision.claim, decision.submission.first
    results = list(decision.results.values())
    verdict = FAILS if decision.refusals else PART if decision.is_part else CONFORMS
    return {
        "kind": "certificate",
        "format": 1,
        "verdict": verdict,
        "label": first.label,
        "backend": first.backend,
        "profile": claim.profile.name,
        "profile_digest": claim.profile.digest,
        "standard_profile": claim.profile.is_standard,
        "dtype": claim.dtype,
        "features_claimed": list(claim.features),
        "features_met": list(claim.features) if verdict == CONFORMS else [],
        "features_not_claimed": [name for name in claim.profile.features if name not in claim.features],
        "seed": claim.seed,
        **_platform(submission.files),
        "ops": len({claim.requirements[case].case.op for case in decision.due}),
        "cases": _tally(decision, decision.due),
        "parts": {
            part: _tally(decision, (case for case in decision.due if part in claim.requirements[case].parts))
            for part in (CORE, *claim.features)
        },
        "waivers": list_waivers(result for result in results if result["status"] == "xfailed"),
        **_declarations(first, results),
        "stored_cases": sum(bool(result.get("stored")) for result in results),
        "shard": [first.shard, first.shards] if decision.is_part else None,
        "started": min(file.started for file in submission.files),
        "kconform": first.kconform,
        "results_digest": submission.digest,
        "refusals": list(map(str, decision.refusals)),
        "scope": _SCOPE,
    }


def _platform(files: list[ProfileResults]) -> dict[str, Any]:
    first = files[0]

    def of_hosts(key: str) -> str:
        """Shards may run on several machines."""
        return "; ".join(sorted({str(file.host[key]) for file in files if key in file.host}))

    stack = {name: str(first.versions.get(name, "")) for name in _STACK}
    device_type = first.device.partition(":")[0]
    if device_type == "cpu" and not stack["firmware"] and (microcode := of_hosts("microcode")):
        stack["firmware"] = f"microcode {microcode}"
    stack |= {name: of_hosts(name) for name in ("processor", "os")}
    return {
        "device": first.hardware or _NOT_REPORTED,
        "device_type": device_type,
        **{name: text or _NOT_REPORTED for name, text in stack.items()},
        "libraries": {name: str(each) for name, each in sorted(first.versions.items()) if name not in _STACK},
    }


def _tally(decision: Decision, ids: Iterable[str]) -> dict[str, int]:
    results = [decision.results.get(case) for case in ids]
    return {
        "required": len(results),
        "passed": sum(is_whole_pass(result) for result in results if result),
        "waived": sum(is_waived(result) for result in results if result),
    }


def _declarations(file: ProfileResults, results: list[Result]) -> dict[str, Any]:
    """What the claim allows, and a customer should still know."""
    reduced = defaultdict(set)
    for result in results:
        for mode in texts_of(result.get("reduced")):
            reduced[mode].add(result["op"])
    return {
        "reduced": {mode: texts_of(sorted(ops)) for mode, ops in sorted(reduced.items())},
        "composed": texts_of(sorted({result["op"] for result in results if result.get("composed")})),
        "no_fallback": bool(file.run.get("no_fallback")),
        "warned_cases": sum(bool(result.get("warnings")) for result in results),
        "patches": file.patches,
        "emulation": file.emulation,
    }
