"""Setting a run up: load its cases, and register the parts of the plugin that this process needs."""

from __future__ import annotations

import gc
import os
import sys
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from kconform import reports
from kconform.errors import InputError
from kconform.plugin.options import Invocation
from kconform.worker.hosts.torchrun import current_job
from kconform.worker.lifetime import die_with_parent
from kconform.worker.process import supervisor, usable_cores


def start_run(config: pytest.Config, invocation: Invocation) -> None:
    request, devices = invocation.request, invocation.request.options.devices
    runs_cases = not config.option.collectonly
    # Until collection ends, nearly every object is made to last, and searching them for garbage is a waste.
    gc.disable()
    config.add_cleanup(gc.enable)
    in_xdist_worker = hasattr(config, "workerinput")
    processes = getattr(config.option, "numprocesses", None) or 0
    job = current_job()
    spans_hosts = runs_cases and job is not None and job.hosts > 1
    if not (in_xdist_worker or spans_hosts) and len(devices) > 1 and processes != len(devices):
        raise InputError(f"{len(devices)} devices need -n {len(devices)}, one worker on each")
    if processes:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // processes)))
    if in_xdist_worker:
        die_with_parent()
    if runs_cases:
        supervisor()

    # These import torch, which the supervisor is doing meanwhile.
    from kconform.plugin.collection import Collection
    from kconform.plugin.hosts import check_hosts, meet_hosts
    from kconform.plugin.memory import MemoryTrimmer
    from kconform.plugin.ranks import RankScheduling
    from kconform.plugin.recording import Recording
    from kconform.run.execution import BackendRun, default_backend
    from kconform.run.recorder import Recorder
    from kconform.suite.shards import shard_of

    first_host = meet_hosts(config, job, request.options.timeout) if job and spans_hosts else None
    selected = invocation.selected_cases()
    if runs_cases and not in_xdist_worker:
        # While this process waits for its workers.
        threading.Thread(target=_preload_reports, daemon=True).start()
    cases = shard_of(request.suites, selected, *request.shard) if request.shard else selected
    shared = getattr(config, "workerinput", {}).get("kconform", {})
    device = devices[shared.get("index", 0) % len(devices)] if devices else None
    request = replace(
        request,
        backends=shared.get("backends") or request.backends or [default_backend(request)],
        options=replace(request.options, device=device, first_host=first_host),
    )

    cores = usable_cores() // getattr(config, "workerinput", {}).get("workercount", 1)
    runs = {name: BackendRun(request, name, cores) for name in request.backends}
    recorder = Recorder(request, runs, cases, selected) if runs_cases and not in_xdist_worker else None
    done = recorder.done if recorder else {name: set(ids) for name, ids in shared.get("done", {}).items()}
    collection = Collection(config, invocation, cases, runs, done)
    config.pluginmanager.register(collection, "kconform-collection")
    config.pluginmanager.register(MemoryTrimmer(config), "kconform-memory")
    config.pluginmanager.register(RankScheduling(config, collection), "kconform-ranks")
    config.add_cleanup(collection.close)
    check_hosts(request, selected, runs)
    if recorder:
        config.pluginmanager.register(
            Recording(config, invocation, collection, recorder), "kconform-recording"
        )


def _preload_reports() -> None:
    # At Python's usual interval, each of the run's system calls would wait 5 ms for this thread.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    # Whatever goes wrong here goes wrong again when the reports are written.
    with suppress(Exception):
        reports.preload()
    sys.setswitchinterval(usual)
