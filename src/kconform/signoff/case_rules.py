"""What a claim asks of each required case's result."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from kconform.backend import REDUCED_MODES
from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs
from kconform.contract.layouts import GRADIENT
from kconform.contract.op import Op
from kconform.reports.rows import texts_of
from kconform.results.consistency import contradiction
from kconform.results.records import Result
from kconform.signoff.claim import Claim
from kconform.signoff.package import Submission, is_whole_pass
from kconform.signoff.refusal import MISSING_OUTPUTS, Refusal, of_cases
from kconform.verdict.oracle import LocalOracle

CONTRADICTED = "contradicted status"
OTHER_INPUTS = "other inputs"
_DEFINING = ("op", "dtype", "shapes", "values", "layouts", "seed", "after", "copies")
_UNMET = {
    "unsupported": "declined cases",
    "xpassed": "stale known failures",
    **dict.fromkeys(("failed", "crashed", "timeout", "error"), "failed cases"),
}


def case_refusals(submission: Submission, claim: Claim, results: Iterable[Result]) -> Iterator[Refusal]:
    causes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for result in results:
        for kind, cause in _objections(submission, claim, result):
            causes[kind].setdefault(result["case"], cause)
    return (of_cases(kind, each) for kind, each in causes.items())


def _objections(submission: Submission, claim: Claim, result: Result) -> Iterator[tuple[str, str]]:
    requirement, status = claim.requirements[result["case"]], result["status"]
    case, op = requirement.case, claim.suites.op(requirement.case.op)
    if result.get("tolerance") is not None or result.get("lenient"):
        yield "explicit tolerance", "it was judged by a tolerance, and not by the automatic limits"
    if differing := _other_settings(case, result):
        yield "changed cases", f"its result differs from the profile's case in `{differing}`"
    if unknown := set(texts_of(result.get("reduced"))) - set(REDUCED_MODES):
        yield "changed cases", f"it was judged in the unknown reduced mode {min(unknown)}"
    if evidence := contradiction(result):
        yield CONTRADICTED, f"its status is {status}, but {evidence}"
    elif status in _UNMET:
        check = f" ({result['check']})" if result.get("check") else ""
        yield _UNMET[status], f"{status}{check}: {result.get('message')}"
    elif status == "passed" and not is_whole_pass(result):
        yield "backward not checked", str(result.get("backward_declined", "the kernel has no backward"))
    elif status == "passed":
        if cause := _unlike_a_pass(op, case, result, bool(submission.first.run.get("no_fallback"))):
            yield CONTRADICTED, f"its status is passed, but {cause}"
        elif claim.seed is None and not str(result.get("inputs_hash")).startswith(requirement.inputs_pin):
            yield OTHER_INPUTS, "its inputs_hash is not the one that the profile pins"
        for promise in requirement.promises:
            said = (result.get("promises") or {}).get(promise)
            if said != "kept" and (said != "not_applicable" or _applies(promise, op, case)):
                yield "promise not checked", f"{promise} is not recorded as kept"
        if case.stored_bytes and (cause := _lacking_files(submission, op, case, result)):
            yield MISSING_OUTPUTS, cause


def _other_settings(case: Case, result: Result) -> str | None:
    wanted: dict[str, Any] = json.loads(json.dumps({"op": case.op, "dtype": case.dtype, **case.as_result()}))
    # A later release may give an op further options, which an earlier result lacks.
    if any(wanted["params"].get(name) != value for name, value in dict(result.get("params") or {}).items()):
        return "params"
    return next((key for key in _DEFINING if result.get(key) != wanted.get(key)), None)


def _unlike_a_pass(op: Op, case: Case, result: Result, no_fallback: bool) -> str | None:
    """Stricter than a report can be, since this knows the case."""
    if result.get("check") or result.get("message"):
        return f"it has the {'check' if result.get('check') else 'message'} of another status"
    outputs = result.get("outputs")
    has_own_judge = op.own_judge and op.own_judge.instead_of
    if outputs is None or not (outputs or has_own_judge) or any("ratio" not in each for each in outputs):
        return "it has no figures"
    if no_fallback and "fallback_check" not in result:
        return "it was not checked for a fallback, as its run says"
    if case.backward and not any(str(each.get("name")).startswith(GRADIENT) for each in outputs):
        # A kernel may leave out a gradient that is zero.
        oracle = LocalOracle(op, case)
        if any(oracle.expected[GRADIENT + name].any() for name in oracle.inputs.differentiated):
            return "it has no figures of its gradients"
    return None


def _applies(promise: str, op: Op, case: Case) -> bool:
    if promise == "deterministic":
        return True
    if op.group_size(case.shapes):
        return False
    if promise == "graph_safe":
        return not (op.own_judge and op.own_judge.draws)
    batch = op.batch_of(case.settings())
    return bool(batch and batch.count(CaseInputs(op, case).arguments))


def _lacking_files(submission: Submission, op: Op, case: Case, result: Result) -> str | None:
    digests = result.get("stored")
    if not isinstance(digests, list) or len(digests) != (op.group_size(case.shapes) or 1):
        return "it is in the sample for this seed, but its result names no stored outputs"
    for digest in digests:
        if not submission.stored_file(case.op, digest):
            return f"the folder `outputs` beside the results has no file for {digest}"
    return None
