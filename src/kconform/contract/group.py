"""The contract of an op that a group of ranks performs together. See docs/ranks.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kconform.contract.fields import Integer, Param, Size
from kconform.contract.op import Arguments, CaseSettings, Op
from kconform.contract.operands import Operand

GROUP = "group"
"""The argument through which a kernel gets the process group, and a reference its `Peers`."""

RankInputs = Callable[[CaseSettings, int, int], Arguments]


@dataclass(frozen=True)
class Peers:
    """What a reference has in place of a process group: every rank's arguments for the same step."""

    rank: int
    arguments: Sequence[Arguments]

    @property
    def size(self) -> int:
        return len(self.arguments)

    def each(self, name: str) -> list[Any]:
        """That argument of every rank, in rank order."""
        return [arguments[name] for arguments in self.arguments]


class GroupOp(Op):
    """Has the size `ranks`, and the option `steps`: how many calls each rank makes in a row.

    `received` maps each output that may be None to the argument that says whether it is due.
    `scratch` gives the elements of one call's largest intermediate.
    """

    def __init__(
        self,
        name: str,
        *,
        shapes: Mapping[str, Size],
        params: Mapping[str, Param] | None = None,
        outputs: Sequence[str] = ("y",),
        received: Mapping[str, str] | None = None,
        overwrites: Sequence[str] = (),
        exact: Callable[[CaseSettings], bool] = lambda case: False,
        family: str = "",
        scratch: Callable[[CaseSettings], int] = lambda case: 0,
    ) -> None:
        super().__init__(
            name,
            shapes={"ranks": Size(longest=4, maximum=16), **shapes},
            params={**(params or {}), "steps": Integer(3, minimum=1, maximum=256)},
            outputs=outputs,
            overwrites=overwrites,
            exact=exact,
            scratch=self._elements_of_all,
            family=family,
        )
        self._scratch_of_call = scratch
        self.received = dict(received or {})
        self.describe_rank: RankInputs

    def rank_inputs(self, function: RankInputs) -> RankInputs:
        """Register `function(case, rank, step)`, which gives the arguments of one call, less the group."""
        self.describe_rank = function
        self.describe = self._largest_arguments
        return function

    def group_size(self, sizes: Mapping[str, int]) -> int:
        return sizes["ranks"]

    def is_due(self, output: str, arguments: Arguments) -> bool:
        return output not in self.received or bool(arguments[self.received[output]])

    def _largest_arguments(self, case: CaseSettings) -> Arguments:
        """Stands for all calls when a case is planned: each operand at its largest in two steps."""
        ranks, steps = range(case.ranks), range(min(case.steps, 2))
        calls = [self.describe_rank(case, rank, step) for step in steps for rank in ranks]
        return {name: max((call[name] for call in calls), key=_elements) for name in calls[0]}

    def _elements_of_all(self, case: CaseSettings) -> int:
        calls: int = case.ranks * case.steps
        operands = sum(max(0, _elements(value)) for value in self.describe(case).values())
        return calls * (operands + self._scratch_of_call(case))


def _elements(value: object) -> int:
    return value.elements if isinstance(value, Operand) else -1
