"""The lines of a results file, as docs/results.md describes them.

They are plain JSON values throughout: a number that is not finite is written as "nan", "inf" or "-inf".
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

if TYPE_CHECKING:
    from kconform.results.timing import Timing

FORMAT = 1
_MOST_MESSAGES = 3

Status = Literal[
    "passed", "failed", "unsupported", "crashed", "timeout", "xfailed", "xpassed", "error", "not_run"
]
Check = Literal[
    "raised",
    "signature",
    "values",
    "gradients",
    "intact",
    "bounds",
    "repeat",
    "fallback",
    "deterministic",
    "batch_invariant",
    "graph_safe",
]
PromiseOutcome = Literal["kept", "broken", "unsupported", "not_applicable"]
STATUSES: tuple[Status, ...] = get_args(Status)
CHECKS: tuple[Check, ...] = get_args(Check)
FINDINGS = frozenset({"failed", "crashed", "timeout", "error", "xpassed", "not_run"})

Number = float | str
"""Read one with `float()`."""


def number(value: float, digits: int = 4) -> Number:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else str(float(value))


class Element(TypedDict):
    index: list[int]
    got: Number
    expected: Number
    limit: Number


class ErrorMap(TypedDict):
    """The tensor as a matrix (leading axes by last axis), cut into at most 24 by 48 blocks."""

    rows: int
    columns: int
    cells: list[list[float]]
    """The worst error over its limit in each block, capped at 1e6."""


class Metrics(TypedDict, total=False):
    """One output or gradient. An empty tensor has only its name, shape and ratio."""

    name: str
    """"y" for an output, "grad x" for a gradient."""
    shape: list[int]
    ratio: Number
    """The error over the limit; above 1 fails."""
    max_abs: Number
    diff1: Number
    diff2: Number
    mare: Number
    mere: Number
    rmse: Number
    """Like `mare` and `mere`, it leaves out the elements whose expected value is very small."""
    rmse_all: Number
    """Over all elements."""
    # Only where the tensor failed:
    bad: int
    """How many elements are beyond their limit. 0 where only the error as a whole is too large."""
    worst: list[Element]
    map: ErrorMap


class FailedCheck(TypedDict):
    check: Check
    message: str


class Outcome(TypedDict, total=False):
    """What running a case showed. `status`, `check` and `message` are always present."""

    status: Status
    check: Check | None
    message: str
    also_failed: list[FailedCheck]
    """The checks that failed besides `check`."""
    warnings: list[str]
    """What weakens the verdict without changing it, such as a library's notice of a fallback."""
    outputs: list[Metrics]
    inputs_hash: str
    function: str
    """The vendor function that ran."""
    composed: bool
    reduced: list[str]
    """The reduced modes that the kernel declares, and that its limits allow for."""
    forward_only: bool
    """The case asks for gradients, but the kernel declares `backward=False` or its backward declined."""
    backward_declined: str
    """The reason that the backward gave when it raised `Unsupported`."""
    fallback_check: Literal["full", "device"]
    """Under --no-fallback. "device" means that only work that leaves the device was looked for."""
    promises: dict[str, PromiseOutcome]
    """Those that were checked, which they are once the other checks have passed."""
    promise_notes: dict[str, str]
    """Why a promise does not apply to an op across ranks."""
    repeat_identical: bool
    repeat_check: Check | None
    """Where `repeat` failed, the check that the second call failed."""
    weak: bool
    """An all-zero output would pass."""
    lenient: bool
    """Passed only because of the case's explicit tolerance."""
    phase: str
    """Of a crash or a timeout in the kernel: "forward" or "backward"."""
    rank: int
    """The rank that the finding is about."""
    host: str
    """In a run across hosts, the name of that rank's."""
    output: str
    """The end of what the kernel printed, on a finding."""
    seconds: float
    stored_data: list[str]
    """Each rank's stored outputs, in base64, on their way to their files. No results file has this key."""


def outcome(status: Status, message: str = "", check: Check | None = None) -> Outcome:
    return {"status": status, "check": check, "message": message}


def failure(failed: Iterable[FailedCheck]) -> Outcome:
    """The earliest of the checks names the failure. Each check's messages are joined."""
    messages: dict[Check, list[str]] = {}
    for each in sorted(failed, key=lambda each: CHECKS.index(each["check"])):
        messages.setdefault(each["check"], []).append(each["message"])
    joined: list[FailedCheck] = [
        {"check": check, "message": "\n".join(lines[:_MOST_MESSAGES])} for check, lines in messages.items()
    ]
    result = outcome("failed", joined[0]["message"], joined[0]["check"])
    if joined[1:]:
        result["also_failed"] = joined[1:]
    return result


def failed_checks(result: Outcome) -> list[FailedCheck]:
    first: list[FailedCheck] = (
        [{"check": result["check"], "message": result["message"]}] if result["check"] else []
    )
    return first + result.get("also_failed", [])


class NonFinite(TypedDict):
    made: Literal["NaN", "infinity"]
    from_finite: bool
    """Otherwise the inputs held an infinity."""


class WatchedCall(TypedDict, total=False):
    """Where a call stood in a watched model."""

    module: str
    module_type: str
    line: str
    stack: list[str]
    direction: str
    call: int
    """Its number among the calls of its process."""
    time: float
    nonfinite: NonFinite


class Watch(TypedDict, total=False):
    id: str
    """The same for all processes of one watch."""
    program: str
    pid: int
    rank: int | None
    calls: int
    judged: int
    unjudged: list[list[Any]]
    """[function, reason, calls]"""
    ended: str
    """Only if the script did not end well."""
    replayed: str
    """Only in a replay, which has none of the other keys: the watch's folder."""


class Waiver(TypedDict):
    issue: str
    expires: str
    """The last day on which it holds, in ISO 8601."""
    reason: str


class Result(Outcome, WatchedCall, total=False):
    """One line per case. The keys down to `tags` are always present."""

    kind: Literal["result"]
    backend: str
    op: str
    case: str
    dtype: str
    name: str
    level: str
    shapes: dict[str, int]
    params: dict[str, Any]
    values: str
    layouts: dict[str, str]
    """Operand to layout, for those that are not contiguous."""
    seed: int
    tags: list[str]
    after: dict[str, Any]
    backward: bool
    """Only in a search."""
    copies: int
    tolerance: dict[str, float]
    device: str
    """Where the run has several devices, the one that ran this case."""
    device_name: str
    reason: str
    """The known failure's reason, for `xfailed` and `xpassed`."""
    waivers: list[Waiver]
    """Each known failure that excuses the case, if one has an issue or an expiry. What it lacks is empty."""
    stored: list[str]
    """The digest of each rank's file of stored outputs."""
    # Only from `kconform bench`, for a case that passed:
    timing: Timing
    not_timed: str
    """Why it has no `timing`."""
    # Only for a watched call:
    arguments: dict[str, Any]
    sampled: bool
    saved: str


class OpCoverage(TypedDict):
    cases: int
    """Those that the kernel took."""
    discarded: int
    triples: int
    """Those that are not known to be impossible, too large or declined."""
    covered: int
    set_aside: int


class Search(TypedDict):
    seed: int
    seconds: float
    ops: dict[str, OpCoverage]


class HostDetails(TypedDict):
    name: str
    device_name: str
    versions: dict[str, str]


class ProfileClaim(TypedDict):
    name: str
    digest: str
    dtype: str
    features: list[str]


class Run(TypedDict, total=False):
    """The first line. The keys down to `rerun` are always present."""

    kind: Literal["run"]
    format: int
    kconform: str
    backend: str
    label: str
    """Names the column in a report. Shards of one run share it."""
    started: str
    """ISO 8601, in UTC."""
    device: str
    device_name: str
    versions: dict[str, str]
    precision: dict[str, str | bool]
    emulation: list[str]
    patches: list[str]
    suite_hash: str
    """Of the case files and references, whatever part of them was selected."""
    backend_hash: str
    level: str
    shard: list[int] | None
    """[I, N]"""
    planned: int
    """How many results the file holds once the run is complete."""
    selection_hash: str
    """Of the planned case ids."""
    rerun: list[str]
    """The command that reruns a case, less the case's id."""
    selection: dict[str, list[str]]
    """The paths, ops, tags, ids and pytest's filters that were given."""
    suite_ops: list[str]
    """Every op of the suites, selected or not."""
    kernels: list[str]
    """The ops that the backend has a kernel for."""
    seed: int
    """From --seed."""
    require_all: bool
    no_fallback: bool
    promises: list[str]
    """From --promise."""
    hosts: int
    """How many hosts torchrun started the run on, if several."""
    host_details: list[HostDetails]
    profile: ProfileClaim
    """Only with --profile, as are the next three."""
    references_hash: str
    engine_hash: str
    host: dict[str, str]
    search: Search
    """Only in the results of `kconform fuzz`."""
    bench: dict[str, int]
    """Only in the results of `kconform bench`: its "rounds"."""
    bench_baseline: bool
    """Of several backends that took turns, the one that was given first."""
    watch: Watch
    """Only in the results of `kconform watch` and `kconform replay`."""
    replaced_references: dict[str, str]
    """Each standard op of the run whose reference a private suite replaced, with that file."""
    families: dict[str, str]
    """The family of each op of the run that names one."""
    retired: dict[str, str]
    """For each selected op, the marks of the cases that have left this level, joined."""
    whole_selection_hash: str
    """Of the selected case ids before they were split, so all shards of one run share it."""
    unavailable: str
    """Why the backend could not start."""
