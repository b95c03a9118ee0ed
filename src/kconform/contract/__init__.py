"""What a reference file uses to describe an op. See docs/op-api.md."""

from kconform.contract.batch import Batch
from kconform.contract.fields import Choice, Flag, GradientInto, Integer, Param, Real, Rows, Size
from kconform.contract.group import GroupOp, Peers
from kconform.contract.op import Arguments, Axes, CaseSettings, Op
from kconform.contract.operands import Built, Data, Normal, Operand, Weight
from kconform.contract.packing import e2m1_values, pack_4bit, packed_4bit, unpack_4bit
from kconform.contract.statistics import implausible_counts
from kconform.contract.work import Work
from kconform.noise import (
    estimating,
    gradient_error,
    in_float32,
    in_noisy_run,
    nearly_constant,
    reduced_modes,
    rounding_error,
)
from kconform.stream import Stream

__all__ = [
    "Arguments",
    "Axes",
    "Batch",
    "Built",
    "CaseSettings",
    "Choice",
    "Data",
    "Flag",
    "GradientInto",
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
    "Work",
    "e2m1_values",
    "estimating",
    "gradient_error",
    "implausible_counts",
    "in_float32",
    "in_noisy_run",
    "nearly_constant",
    "pack_4bit",
    "packed_4bit",
    "reduced_modes",
    "rounding_error",
    "unpack_4bit",
]
