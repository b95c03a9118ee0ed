"""What a reference file uses to describe an op. See docs/ops.md."""

from kconform.contract.fields import Choice, Flag, Integer, Param, Real, Rows, Size
from kconform.contract.group import GroupOp, Peers
from kconform.contract.op import Arguments, Axes, Op
from kconform.contract.operands import Built, Data, Normal, Operand, Weight
from kconform.inputs.stream import Stream
from kconform.verdict.noise import gradient_error, in_float32, in_noisy_run, rounding_error

__all__ = [
    "Arguments",
    "Axes",
    "Built",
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
