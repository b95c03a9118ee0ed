"""Setting a run up: load its cases, and register the parts of the plugin that this process needs."""

from __future__ import annotations

import gc
import os
import threading
from contextlib import suppress

import pytest

from kconform import reports
from kconform.errors import InputError
from kconform.plugin.options import Request
from kconform.worker.process import ask_once, supervisor, usable_cores
from kconform.worker.supervisor import die_with_parent


def start_run(config: pytest.Config, request: Request) -> None:
    runs_cases = not config.option.collectonly
    # Until collection ends, nearly every object is made to last, and searching them for garbage is a waste.
    gc.disable()
    config.add_cleanup(gc.enable)
    in_xdist_worker = hasattr(config, "workerinput")
    processes = getattr(config.option, "numprocesses", None) or 0
    if not in_xdist_worker and len(request.devices) > 1 and processes != len(request.devices):
        raise InputError(f"{len(request.devices)} devices need -n {len(request.devices)}, one worker on each")
    if processes:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // processes)))
    if in_xdist_worker:
        die_with_parent()
    if runs_cases:
        supervisor()

    # These import torch, which the supervisor is doing meanwhile.
    from kconform.plugin.collection import Collection
    from kconform.plugin.memory import MemoryTrimmer
    from kconform.plugin.recording import Recording
    from kconform.run.execution import Execution
    from kconform.suite.plan import load_cases
    from kconform.suite.shards import shard_of

    cases = load_cases(request.suites, request.selection)
    if request.beside_node_ids:
        beside = load_cases(request.suites, request.beside_node_ids)
        cases = list({case.id: case for case in (*cases, *beside)}.values())
    if runs_cases and not in_xdist_worker:
        # While this process waits for its workers.
        threading.Thread(target=_preload_reports, daemon=True).start()
    if request.shard:
        cases = shard_of(request.suites, cases, *request.shard)
    shared = getattr(config, "workerinput", {}).get("kconform", {})
    backends = shared.get("backends") or request.backends or [_default_backend(request)]
    device = request.devices[shared.get("index", 0) % len(request.devices)] if request.devices else None

    execution = Execution(request, backends, device, idle_core=usable_cores() > 1 and not in_xdist_worker)
    collection = Collection(
        config, request, cases, execution, {name: set(ids) for name, ids in shared.get("done", {}).items()}
    )
    config.pluginmanager.register(collection, "kconform-collection")
    config.pluginmanager.register(MemoryTrimmer(config), "kconform-memory")
    config.add_cleanup(execution.close)
    if runs_cases and not in_xdist_worker:
        config.pluginmanager.register(Recording(config, request, collection, execution), "kconform-recording")


def _preload_reports() -> None:
    # Whatever goes wrong here goes wrong again when the reports are written.
    with suppress(Exception):
        reports.preload()


def _default_backend(request: Request) -> str:
    if request.devices:
        device_type = request.devices[0].partition(":")[0]
        return device_type if device_type in request.suites.modules("backends") else "cpu"
    reply = ask_once({"do": "default", "suites": [str(root) for root in request.suites.private]})
    if "unavailable" in reply:
        raise InputError(f"cannot tell which accelerator is here ({reply['unavailable']}): give --backend")
    backend: str = reply["backend"]
    return backend
