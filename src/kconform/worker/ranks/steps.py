"""A rank's calls of a kernel, one for each step, presented to the checks as one call.

Nothing waits between steps, so a fast rank runs ahead of a slow one, as it would in a model.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch.distributed as dist

from kconform.backend import Kernel, Unsupported
from kconform.checks.signature import Finding, counted
from kconform.contract.case import Case
from kconform.contract.group import GROUP, GroupOp
from kconform.contract.op import Arguments
from kconform.contract.share import belongs_to, calls_of, everywhere, output_name

CALLED_OFF = "another rank ended the case"
INAPPLICABLE_PROMISES = {
    "batch_invariant": "an op across ranks has no batch entry that one rank could run without its peers",
    "graph_safe": "a graph holds one call of one process, and a case across ranks makes calls in several",
}
# Enough to change the order in which the ranks' messages arrive.
_LATE_SECONDS = 0.005


@dataclasses.dataclass(frozen=True)
class _RankKernel(Kernel):
    rank: int = 0

    def takes(self, argument: str, opt_in: Collection[str] = ()) -> bool:
        return belongs_to(self.rank, argument)


class Steps:
    def __init__(
        self,
        kernel: Kernel,
        op: GroupOp,
        rank: int,
        await_peers: Callable[[], bool],
        report_trouble: Callable[[], None],
    ) -> None:
        self._kernel = kernel
        self._op = op
        self._rank = rank
        self._await_peers = await_peers
        self._report_trouble = report_trouble
        self._ended_by: BaseException | None = None
        self._lateness: Iterator[bool] = itertools.repeat(False)
        self.raised_in: int | None = None
        """The step, from 1, in which the kernel raised."""

    def as_kernel(self, case: Case, promises: Collection[str] = ()) -> Kernel:
        """It promises what applies of the kernel's own promises and of `promises`."""
        checked = tuple({*self._kernel.promises, *promises} - INAPPLICABLE_PROMISES.keys())
        if "deterministic" in checked:
            # Each rank in turn is the last to start a round.
            ranks = range(self._op.group_size(case.shapes))
            self._lateness = itertools.cycle(rank == self._rank for rank in ranks)

        @functools.wraps(self._kernel.function)
        def function(**arguments: Any) -> Any:
            return self._run(calls_of(self._rank, arguments))

        fields = {each.name: getattr(self._kernel, each.name) for each in dataclasses.fields(Kernel)}
        fields |= {
            "function": function,
            "promises": checked,
            "overwrites": tuple(everywhere(self._kernel.overwrites, case)),
        }
        return _RankKernel(**fields, rank=self._rank)

    def _run(self, calls: list[Arguments]) -> Any:
        # The checks overlook an error in a call that they do not judge, but it puts ranks out of step.
        if self._ended_by is None and not self._await_peers():
            self._ended_by = Unsupported(CALLED_OFF)
        if self._ended_by is not None:
            raise self._ended_by
        if next(self._lateness):
            time.sleep(_LATE_SECONDS)
        returned: list[Any] = []
        try:
            for arguments in calls:
                returned.append(self._call(arguments))
        except BaseException as error:
            self._ended_by, self.raised_in = error, len(returned) + 1
            self._report_trouble()
            raise
        outputs = [each for step, call in enumerate(calls) for each in self._due(step, call, returned[step])]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _call(self, arguments: Arguments) -> Any:
        passed = {
            name: list(value) if isinstance(value, list) else value
            for name, value in {**arguments, GROUP: dist.group.WORLD}.items()
            if self._kernel.takes(name)
        }
        return self._kernel.function(**passed)

    def _due(self, step: int, arguments: Arguments, returned: Any) -> Iterator[Any]:
        """The outputs that should be tensors, which the usual checks take from here."""
        for name, result in counted(returned, self._op.outputs, f"step {step + 1}: ").items():
            if self._op.is_due(name, arguments):
                yield result
            elif result is not None:
                cause = f"expected None, since nothing is received, got {type(result).__name__}"
                raise Finding("signature", f"{output_name(name, step)}: {cause}")
