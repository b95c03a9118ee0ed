"""Other values for every timed call, and the verdict on a call. All of this runs in the oracle's process.

Some operands are drawn again, from streams with other names. So they are as valid as the case's own, and
lengths, tables and routing stay the same, and with them the amount of work.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch

from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs, operands_among
from kconform.contract.layouts import GRADIENT
from kconform.contract.op import Arguments, CaseSettings
from kconform.raw import same_bits
from kconform.results.records import FailedCheck
from kconform.verdict.interface import CaseError, Tensors
from kconform.verdict.oracle import LocalOracle
from kconform.verdict.truth import signatures_from_json, upstream_for

# Drawing takes longer than most kernels. So a large weight keeps its values, as it does in a model.
_MOST_ELEMENTS = 1 << 20
_SEED = "seed"


@dataclass(frozen=True)
class Draw:
    case: Case
    streams: Sequence[str]
    arguments: Sequence[str]
    """Those that change with the streams."""
    number: int


@dataclass(frozen=True, slots=True)
class _Redrawn(Case):
    streams: Sequence[str] = ()
    number: int = 0

    def settings(self) -> CaseSettings:
        settings = Case.settings(self)
        usual = settings.stream
        vars(settings)["stream"] = lambda name: usual(
            f"{name} {self.number}" if name in self.streams or name.startswith(GRADIENT) else name
        )
        return settings


def _redrawn(case: Case, streams: Sequence[str], number: int) -> Case:
    same = {each.name: getattr(case, each.name) for each in fields(case)}
    return _Redrawn(**same, streams=streams, number=number)


def what_to_redraw(oracle: LocalOracle, case: Case) -> tuple[list[str], list[str]]:
    """The streams, and the arguments that follow them: the first operand, and the small float ones."""
    inputs = oracle.inputs
    operands = operands_among(inputs.described)
    streams, room = [name for name in inputs.op.arguments if name in operands][:1], _MOST_ELEMENTS
    for name, operand in sorted(operands.items(), key=lambda each: each[1].elements):
        is_float = inputs.dtype_of_operand(operand).is_floating_point
        if is_float and name not in streams and (room := room - operand.elements) >= 0:
            streams.append(name)
    streams.append(_SEED)
    other, own = CaseInputs(inputs.op, _redrawn(case, streams, 0)).arguments, inputs.arguments
    changed = [
        name for name, each in other.items() if torch.is_tensor(each) and not same_bits(each, own[name])
    ]
    return streams, list(dict.fromkeys([*changed, *[_SEED] * (_SEED in own)]))


def _inputs(oracle: LocalOracle, draw: Draw) -> CaseInputs:
    inputs = CaseInputs(oracle.inputs.op, _redrawn(draw.case, draw.streams, draw.number))
    whole, inputs.described = inputs.described, {name: inputs.described[name] for name in draw.arguments}
    inputs.arguments, inputs.described = oracle.arguments() | inputs.arguments, whole
    return inputs


def values_of(oracle: LocalOracle, draw: Draw, signatures: dict[str, Any]) -> tuple[Arguments, Tensors]:
    """The arguments that are not the case's own, and the upstream gradients for those signatures."""
    inputs = _inputs(oracle, draw)
    upstream = upstream_for(inputs, signatures_from_json(signatures)) if signatures else {}
    return {name: inputs.arguments[name] for name in draw.arguments}, upstream


def failures_of(
    oracle: LocalOracle,
    draw: Draw,
    reduced: tuple[str, ...],
    parts: Sequence[tuple[str, Mapping[str, torch.Tensor | None]]],
    other_seeds: Sequence[Tensors],
) -> list[FailedCheck] | None:
    """None if these values have no answer, as when a true result overflows."""
    fresh = LocalOracle(oracle.inputs.op, draw.case)
    fresh.inputs = _inputs(oracle, draw)
    try:
        return [
            {"check": each["check"], "message": prefix + each["message"]}
            for prefix, results in parts
            for each in fresh.allowing(reduced)
            .assess(results, other_seeds, draw.case.tolerance, False)
            .failed
        ]
    except CaseError:
        return None
