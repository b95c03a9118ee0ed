"""A run across hosts: what each further host offers, and the proof that all hosts mean the same run."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.hashing import hash_files
from kconform.run.recorder import CannotGoOn
from kconform.run.request import Request
from kconform.run.runner import BackendRunner
from kconform.text import listed
from kconform.verdict.cache import engine_hash
from kconform.worker.channel import Message
from kconform.worker.hosts.agent import Offer
from kconform.worker.hosts.remote import RemoteHost
from kconform.worker.ranks.devices import device_pool


def make_offer(request: Request, selected: Sequence[Case]) -> Offer:
    """Starts each backend once, to learn its devices."""
    options, cases = request.options, _group_cases(request, selected)
    most = max((request.suites.op(case.op).group_size(case.shapes) for case in cases), default=0)
    offer = Offer({"terms": _terms(request, cases), "backends": {}})
    offer.cases = {case.id: replace(case, run_seed=options.seed).to_wire() for case in cases}
    for name in request.backends:
        with closing(BackendRunner(request.suites, name, options)) as runner:
            info = runner.info
        if "unavailable" in info:
            offer.description["backends"][name] = info
            continue
        devices = device_pool(info["device"], info["device_count"], options.devices, most)
        offer.starts[name] = [runner.start_request | {"device": device} for device in devices]
        facts = {key: info[key] for key in ("device_name", "versions")}
        offer.description["backends"][name] = facts | {"devices": devices, "files": _files(info)}
    return offer


def accept_offer(
    host: RemoteHost, request: Request, selected: Sequence[Case], infos: Mapping[str, Message]
) -> None:
    """`infos` describes each backend on this host. Raises unless that host can join the run."""
    offered = host.ask({"do": "describe"})
    if "refused" in offered:
        raise InputError(f"on {host}: {offered['refused']}")
    terms = _terms(request, _group_cases(request, selected))
    differences = [what for what, ours in terms.items() if offered["terms"].get(what) != ours]
    for name, theirs in offered["backends"].items():
        if "unavailable" in infos.get(name, {"unavailable": ""}):
            continue
        if "unavailable" in theirs:
            raise CannotGoOn(f"{name} cannot start on {host}: {theirs['unavailable']}")
        if theirs["files"] != _files(infos[name]):
            differences.append(f"the files of {name}")
    if differences:
        advice = "give every host the same command and the same files"
        raise InputError(f"{host} differs from host 0 in {listed(differences)}: {advice}")
    host.backends = offered["backends"]


def _group_cases(request: Request, selected: Sequence[Case]) -> list[Case]:
    return [case for case in selected if request.suites.op(case.op).group_size(case.shapes)]


def _terms(request: Request, cases: Sequence[Case]) -> Message:
    """What must be alike on all hosts. Paths and devices need not be."""
    options = request.options
    wires = sorted(json.dumps(replace(case, place=None).to_wire(), default=str) for case in cases)
    return {
        "kconform's own files": engine_hash(),
        "the references": request.suites.references_hash(),
        "the cases across ranks": hashlib.sha256("".join(wires).encode()).hexdigest(),
        "--backend": list(request.backends),
        "--seed": options.seed,
        "--no-fallback": options.no_fallback,
        "--promise": list(options.promises),
        "--shard": list(request.shard or ()),
    }


def _files(info: Message) -> str:
    return hash_files(map(Path, info["sources"]))
