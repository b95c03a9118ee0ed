"""Running the probes in workers, so that a crash or a hang costs one probe."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import TypedDict

from kconform.contract.case import Case
from kconform.doctor.servers import PROBES, ProbeServer
from kconform.doctor.workers import placed, start
from kconform.results.records import FINDINGS, Outcome, Status, outcome
from kconform.run.request import Request
from kconform.run.runner import BackendRunner
from kconform.worker.ranks.devices import too_few

_MOST_SECONDS = 60.0
# The second group takes the devices, and the ports, that the first has just given back.
_GROUP_SIZES = (2, 3)
_NO_RESTART = "The first crash ends a run."
_NO_SHARING = "Ops across ranks cannot run, nor can two runs share the device."
_NO_GROUP = "Ops across ranks fail through no fault of their kernels."


class ProbeResult(TypedDict, total=False):
    name: str
    status: Status
    message: str
    consequence: str
    output: str


def run_probes(request: Request, backend: str) -> Iterator[ProbeResult]:
    timeout = min(request.options.timeout, _MOST_SECONDS)
    with closing(start(request, backend, ProbeServer)) as runner:
        # The worker that has described the backend has just been killed, as one is after a crash.
        yield _result("restart", _started(runner, "a new worker gets the device"), _NO_RESTART)
        if "unavailable" in (info := runner.info):
            return
        with closing(start(request, backend, ProbeServer)) as second:
            yield _result("sharing", _started(second, "two workers share the device"), _NO_SHARING)
        for name, probe in PROBES.items():
            yield _result(name, _attempt(runner, name, timeout), probe.consequence)
    for size in _GROUP_SIZES:
        ranks = placed(request, info, size)
        seen = outcome("unsupported", too_few(ranks.devices, size))
        if len(ranks) == size:
            with closing(start(request, backend, ProbeServer, ranks)) as group:
                if (seen := _started(group))["status"] == "passed":
                    seen = _attempt(group, "collectives", timeout)
        yield _result(f"{size} ranks", seen, _NO_GROUP)


def _started(runner: BackendRunner, otherwise: str = "") -> Outcome:
    trouble = runner.info.get("unavailable")
    return outcome("failed", trouble) if trouble else outcome("passed", otherwise)


def _attempt(runner: BackendRunner, name: str, timeout: float) -> Outcome:
    seen = runner.attempt(Case("probe", name, "float32", {}, {}), timeout)[0]
    if seen["status"] in FINDINGS:
        runner.close()
    return seen


def _result(name: str, seen: Outcome, consequence: str) -> ProbeResult:
    message = seen["message"].replace("the kernel's forward", "the probe")
    result: ProbeResult = {"name": name, "status": seen["status"], "message": message}
    if seen["status"] in FINDINGS:
        result |= {"consequence": consequence, "output": seen.get("output", "")}
    return result
