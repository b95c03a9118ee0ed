"""One rank's share of a case, restated as an ordinary op and case so that every check applies unchanged.

The restated op takes the arguments of all ranks and steps, and gives this rank's outputs of all steps.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from kconform.contract.case import Case
from kconform.contract.group import GROUP, GroupOp, Peers
from kconform.contract.op import Arguments, CaseSettings, Op

_ARGUMENT = re.compile(r"(\w+) of rank (\d+) in step (\d+)")


def argument_name(name: str, rank: int, step: int) -> str:
    return f"{name} of rank {rank} in step {step + 1}"


def output_name(name: str, step: int) -> str:
    return f"{name} in step {step + 1}"


def plain_name(restated: str) -> str:
    return restated.partition(" ")[0]


def belongs_to(rank: int, restated: str) -> bool:
    return f" of rank {rank} in " in restated


def with_plain_hints(message: str) -> str:
    """A hint on what to declare quotes an argument, which the backend knows by its plain name."""
    return re.sub(f"'{_ARGUMENT.pattern}'", r"'\1'", message)


def calls_of(rank: int, arguments: Arguments) -> list[Arguments]:
    """That rank's arguments in each step, under their plain names."""
    steps: dict[str, Arguments] = {}
    for restated, value in arguments.items():
        if (match := _ARGUMENT.fullmatch(restated)) and int(match[2]) == rank:
            steps.setdefault(match[3], {})[match[1]] = value
    return list(steps.values())


def everywhere(names: Sequence[str], case: Case) -> Iterator[str]:
    """The restated names of those arguments."""
    for rank, step in _calls(case.settings()):
        yield from (argument_name(name, rank, step) for name in names)


def _calls(axes: CaseSettings) -> list[tuple[int, int]]:
    return [(rank, step) for step in range(axes.steps) for rank in range(axes.ranks)]


def share_case(case: Case) -> Case:
    layouts = {each: case.layouts[plain_name(each)] for each in everywhere(list(case.layouts), case)}
    return dataclasses.replace(case, layouts=layouts)


def share_of(op: Op, case: Case, rank: int) -> tuple[Op, Case]:
    """What one process checks. Of an op with no process group, that is the whole case."""
    return (_share_op(op, case, rank), share_case(case)) if isinstance(op, GroupOp) else (op, case)


def shares(op: Op, case: Case) -> list[tuple[Op, Case]]:
    return [share_of(op, case, rank) for rank in range(op.group_size(case.shapes) or 1)]


def _share_op(op: GroupOp, case: Case, rank: int) -> Op:
    settings = case.settings()
    share = Op(
        op.name,
        shapes=op.shapes,
        params=op.params,
        outputs=[
            output_name(name, step)
            for step in range(settings.steps)
            for name in op.outputs
            if op.is_due(name, op.describe_rank(settings, rank, step))
        ],
        overwrites=list(everywhere(op.overwrites, case)),
        output_dtypes=op.output_dtypes,
        exact=op.exact,
        # The other ranks need as much of the same host's memory.
        scratch=lambda case: op.scratch(case) * (case.ranks - 1),
    )
    share.is_standard = op.is_standard
    share.constraint(op.objection)

    @share.inputs
    def inputs(case: CaseSettings) -> Arguments:
        return {
            argument_name(name, peer, step): value
            for peer, step in _calls(case)
            for name, value in op.describe_rank(case, peer, step).items()
        }

    def in_every_step(compute: Callable[..., Any], /, **arguments: Any) -> tuple[Any, ...]:
        outputs = []
        for everyone in zip(*(calls_of(peer, arguments) for peer in range(settings.ranks)), strict=True):
            returned = compute(**everyone[rank], **{GROUP: Peers(rank, everyone)})
            results = returned if isinstance(returned, tuple) else (returned,)
            outputs += [result for result in results if result is not None]
        return tuple(outputs)

    share.reference(partial(in_every_step, op.compute))
    share.rounding(partial(in_every_step, op.rounding_model or op.compute))
    return share
