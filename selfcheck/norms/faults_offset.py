"""Faults in the gain of weight + weight_offset."""

from typing import Any

import torch

from kconform.selfcheck import Catalogue

from .._shared.added_options import OptionFaults, Trigger
from .._shared.planting import with_values
from .kernels import CORRECT

catalogue = Catalogue()
_LOST = {"weight_offset": 0.0}
_PATHS: dict[str, Trigger] = {
    "for one row": lambda case: case.batch * case.seq == 1,
    "past 1024 rows": lambda case: case.batch * case.seq > 1024,
    "past 8192 channels": lambda case: case.hidden > 8192,
    "for a strided x": lambda case: "x" in case.layouts,
}


def _is_on(case: Any) -> bool:
    return bool(case.weight_offset)


def _is_on_along(path: Trigger) -> Trigger:
    return lambda case: _is_on(case) and path(case)


def _in_whole_vectors(true: Any) -> dict[str, Any]:
    covered = torch.arange(len(true.weight)) < len(true.weight) // 8 * 8
    return {
        "weight": with_values(true.weight, lambda weight: weight.where(covered, weight - true.weight_offset))
    }


def _added_in_place(true: Any) -> dict[str, Any]:
    true.weight.data.add_(true.weight_offset)
    return _LOST


for op, report in (("rms_norm", "linkedin/Liger-Kernel/issues/74"), ("add_rms_norm", "")):
    plant = OptionFaults(catalogue, op, CORRECT[op])
    plant.fixed("weight_offset is ignored", _LOST, _is_on, report=report)
    plant.fixed("any weight_offset counts as 1", {"weight_offset": 1.0}, _is_on)
    plant.fixed("eps is 1e-6 beside weight_offset", {"eps": 1e-6}, _is_on)
    plant.fixed_in_backward("the backward ignores weight_offset", _LOST, _is_on)
    plant.misled("the last part-filled vector gets no weight_offset", _in_whole_vectors, _is_on)
    plant.misled("weight_offset is added into the weight's memory", _added_in_place, _is_on)
    plant.misled(
        "weight_offset is 2% too large", lambda true: {"weight_offset": true.weight_offset * 1.02}, _is_on
    )
    plant.stale("weight_offset", "x", _is_on)
    for where, path in _PATHS.items():
        plant.fixed(f"weight_offset is ignored {where}", _LOST, _is_on_along(path))
