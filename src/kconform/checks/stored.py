"""Keeping what a kernel returned, as safetensors, so that it can be judged again elsewhere."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Sequence
from typing import Any, cast

import torch

from kconform.checks.copies import Results
from kconform.contract.case import Case, Tolerance
from kconform.contract.inputs import CaseInputs
from kconform.contract.op import Op
from kconform.verdict.interface import Assessment, Signature, Tensors
from kconform.verdict.oracle import CaseOracle


def is_stored_whole(op: Op) -> bool:
    """An op's own functions read across the elements, so they need all of them."""
    return bool(op.restate or op.own_judge or op.read_choice)


def draw_name(name: str, draw: int) -> str:
    return f"{name} of draw {draw + 1}"


def stored_part(
    case: Case, inputs: CaseInputs, signatures: dict[str, Signature], name: str, elements: int
) -> slice | None:
    """Which elements of a flat result are stored, if it is too large to store whole."""
    dtype = signatures[name].dtype if name in signatures else inputs.dtype_of_result(name)
    room = max(1, case.stored_bytes // (len(signatures) + len(inputs.differentiated)) // dtype.itemsize)
    if elements <= room or is_stored_whole(inputs.op):
        return None
    step = math.ceil(elements / room)
    # A step with a factor in common with an axis would miss some of its places altogether.
    while math.gcd(step, elements) > 1:
        step += 1
    return slice(zlib.crc32(f"{case.run_seed} {case.id}".encode()) % min(step, elements), None, step)


class KeepingOracle:
    """Stands in for an oracle, and keeps the call whose figures go into the result."""

    def __init__(self, oracle: CaseOracle, kept: list[Results] | None = None) -> None:
        self._oracle = oracle
        self._kept = [] if kept is None else kept

    def __getattr__(self, name: str) -> Any:
        return getattr(self._oracle, name)

    def allowing(self, reduced: tuple[str, ...]) -> CaseOracle:
        return cast(CaseOracle, KeepingOracle(self._oracle.allowing(reduced), self._kept))

    def assess(
        self,
        results: Results,
        draws: Sequence[Tensors] = (),
        tolerance: Tolerance | None = None,
        figures: bool = True,
    ) -> Assessment:
        if figures:
            self._kept[:] = [results, *draws]
        return self._oracle.assess(results, draws, tolerance, figures)

    def stored_data(self, case: Case) -> list[str]:
        """One file in base64, since results travel as JSON. Empty if nothing was judged."""
        if not self._kept:
            return []
        from safetensors.torch import save

        signatures, tensors = self._oracle.expectation().signatures, {}
        for draw, results in enumerate(self._kept):
            for name, values in results.items():
                if values is None:
                    continue
                real = torch.view_as_real(values) if values.is_complex() else values
                if part := stored_part(case, self._oracle.inputs, signatures, name, real.numel()):
                    real = real.flatten()[part]
                dense = real.clone(memory_format=torch.contiguous_format)
                tensors[draw_name(name, draw) if draw else name] = dense
        return [base64.b64encode(save(tensors)).decode()]
