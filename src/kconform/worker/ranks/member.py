"""A worker as one rank of a group: joining the others, and checking its share of each case."""

from __future__ import annotations

import time
from dataclasses import replace
from multiprocessing.connection import Connection

import torch
import torch.distributed as dist

from kconform.backend import Kernel, Session
from kconform.checks.capability import refusal
from kconform.checks.device import Device
from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.op import Op
from kconform.contract.share import share_case, with_plain_hints
from kconform.results.records import Outcome, outcome
from kconform.verdict.oracle import CaseOracle
from kconform.worker.channel import Message, receive, send, write_phase
from kconform.worker.loading import LoadedBackend
from kconform.worker.ranks.joining import Seat, start_rank
from kconform.worker.ranks.steps import INAPPLICABLE_PROMISES, Steps


class Member:
    def __init__(self, seat: Message, connection: Connection, phase_file: int) -> None:
        self._seat = Seat(**seat)
        self.rank = self._seat.rank
        self._connection = connection
        self._phase_file = phase_file

    def start(self, backend: LoadedBackend, session: Session) -> None:
        start_rank(backend, session, self._seat)
        self._sends = session.groups.sends

    def check(self, kernel: Kernel, op: Op, oracle: CaseOracle, case: Case, site: Site) -> Outcome:
        """`oracle` knows this rank's share of the case."""
        if reason := refusal(kernel, op, case, op.describe(case.settings())):
            return outcome("unsupported", reason)
        assert isinstance(op, GroupOp)
        steps = Steps(kernel, op, self.rank, self._await_peers, self._report_trouble)
        own, promised = steps.as_kernel(case, site.promises), (*kernel.promises, *site.promises)
        # A rank that has failed says so at once: its peers may be waiting for what it left out.
        result = check_kernel(
            own, oracle, share_case(case), replace(site, promises=()), repeat="after a pass"
        )
        result["message"] = with_plain_hints(result["message"])
        reasons = {name: why for name, why in INAPPLICABLE_PROMISES.items() if name in promised}
        if reasons and result["status"] == "passed":
            result["promises"] = result.get("promises", {}) | dict.fromkeys(reasons, "not_applicable")
            result["promise_notes"] = reasons
        if steps.raised_in:
            raised = "the forward raised"
            result["message"] = result["message"].replace(raised, f"step {steps.raised_in} raised", 1)
        return result

    def in_step(self, device: Device) -> bool:
        """Whether messages still reach whom they should. A stray one makes this fail, hang or abort."""
        size = self._seat.size
        peers = [peer for peer in range(size) if peer != self.rank and self._sends]
        try:
            count = device.send(torch.ones(1))
            dist.all_reduce(count)
            token = device.send(torch.tensor([self.rank + 0.5]))
            tokens = {peer: device.send(torch.zeros(1)) for peer in peers}
            transfers = [dist.P2POp(dist.isend, token, peer) for peer in peers]
            transfers += [dist.P2POp(dist.irecv, each, peer) for peer, each in tokens.items()]
            for request in dist.batch_isend_irecv(transfers) if peers else ():
                request.wait()
            return count.item() == size and all(tokens[peer].item() == peer + 0.5 for peer in peers)
        except Exception:
            return False

    def _await_peers(self) -> bool:
        """Whether all ranks make this round of calls. The parent says so: the library is what is on trial."""
        write_phase(self._phase_file, "idle")
        send(self._connection, {"ready": True})
        go: bool = receive(self._connection)["go"]
        write_phase(self._phase_file, "forward")
        return go

    def _report_trouble(self) -> None:
        """At once, so that the parent can tell the first rank to raise from those that followed it."""
        send(self._connection, {"raised_at": time.monotonic()})
