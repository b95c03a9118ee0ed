"""A run under torchrun. The first process runs the cases; each further host runs ranks for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pytest

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.exit_codes import NO_FINDINGS, NOT_VERIFIED
from kconform.plugin.options import Invocation, read_invocation
from kconform.run.execution import BackendRun, default_backend
from kconform.run.hosts import accept_offer, make_offer
from kconform.run.recorder import CannotGoOn
from kconform.run.request import Request
from kconform.text import clean
from kconform.worker.hosts.agent import Agent, Offer
from kconform.worker.hosts.link import HostLost
from kconform.worker.hosts.meeting import await_first_host
from kconform.worker.hosts.remote import FirstHost
from kconform.worker.hosts.torchrun import Job


@contextmanager
def _stopping_without_a_host() -> Iterator[None]:
    try:
        yield
    except (HostLost, CannotGoOn) as error:
        pytest.exit(clean(error), NOT_VERIFIED)


def meet_hosts(config: pytest.Config, job: Job, timeout: float) -> FirstHost:
    first = FirstHost(job, timeout)

    def finish() -> None:
        code = getattr(config.pluginmanager.get_plugin("kconform-recording"), "exit_code", None)
        first.finish(NOT_VERIFIED if code is None else code)

    config.add_cleanup(finish)
    with _stopping_without_a_host():
        first.meet()
    if getattr(config.option, "numprocesses", None):
        raise InputError("-n cannot be used across hosts: one process has all their devices")
    return first


def check_hosts(request: Request, selected: Sequence[Case], runs: Mapping[str, BackendRun]) -> None:
    with _stopping_without_a_host():
        for host in request.options.first_host.others if request.options.first_host else ():
            accept_offer(host, request, selected, {name: run.runner.info for name, run in runs.items()})


def assist_first_host(config: pytest.Config, job: Job) -> int | None:
    """All that torchrun's other processes do. Gives the exit code, or None if pytest is not running cases."""
    invocation: Invocation | InputError | None
    try:
        if (invocation := read_invocation(config)) is None:
            return None
    except InputError as error:
        invocation = error
        _say(job, f"error: {error}")
    if job.local_rank or config.option.collectonly:
        return NO_FINDINGS
    try:
        agent = Agent(*await_first_host(job), job.store)
        _say(job, "running ranks for host 0, which has the results")
        code = agent.serve(_offer(invocation))
    except (HostLost, KeyboardInterrupt) as error:
        _say(job, f"error: {str(error) or 'interrupted'}")
        return NOT_VERIFIED
    _say(job, f"the run ended with exit code {code}")
    return code


def _offer(invocation: Invocation | InputError) -> Offer:
    """Bad input here is reported on the first host, where the user looks."""
    try:
        if isinstance(invocation, InputError):
            raise invocation
        request = invocation.request
        options = replace(request.options, device=next(iter(request.options.devices), None))
        request = replace(request, options=options, backends=request.backends or [default_backend(request)])
        return make_offer(request, invocation.selected_cases())
    except InputError as error:
        return Offer({"refused": str(error)})


def _say(job: Job, text: str) -> None:
    print(clean(f"kconform, host {job.host}: {text}"), file=sys.stderr, flush=True)
