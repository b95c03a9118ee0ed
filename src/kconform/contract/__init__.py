"""What a reference file uses to describe an op. See docs/ops.md."""

from kconform.contract.fields import Choice, Flag, Integer, Param, Real, Rows, Size
from kconform.contract.group import GroupOp, Peers
from kconform.contract.op import Arguments, CaseSettings, Op
from kconform.contract.operands import Built, Data, Normal, Operand, Weight
from kconform.noise import gradient_error, in_float32, in_noisy_run, rounding_error
from kconform.stream import Stream

Axes = CaseSettings
"""The earlier name of `CaseSettings`."""

__all__ = [
    "Arguments",
    "Axes",
    "Built",
    "CaseSettings",
    "Choice",
    "Data",
    "Flag",
    "GroupOp",
    "Integer",
    "Normal",
    "Op",
    "Operand",
    "Param",
    "Peers",
    "Real",
    "Rows",
    "Size",
    "Stream",
    "Weight",
    "gradient_error",
    "in_float32",
    "in_noisy_run",
    "rounding_error",
]
