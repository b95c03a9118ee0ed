"""Uses every part of the op API of release 0.1, with its rounding errors in the reference itself."""

from dataclasses import dataclass

import torch
from kconform.inputs.profiles import Profile
from kconform.inputs.stream import Stream

from kconform.contract import (
    Axes,
    Built,
    Choice,
    Data,
    Flag,
    Integer,
    Normal,
    Op,
    Operand,
    Real,
    Rows,
    Size,
    Weight,
    gradient_error,
    in_float32,
    in_noisy_run,
    rounding_error,
)

op = Op(
    "cosine",
    shapes={"rows": Rows(), "width": Size(multiple=2), "classes": Size(4, at_most="width")},
    params={
        "eps": Real(1e-6),
        "gate": Choice(("none", "silu", "softmax"), "none"),
        "bias": Flag(),
        "stride": Integer(1, minimum=1),
    },
    outputs=("y", "order"),
    differentiable=("x", "weight"),
    output_dtypes=lambda case: {"order": torch.int64},
    scratch=lambda case: case.rows * case.classes,
)


@dataclass(frozen=True)
class Positive(Operand):
    def make(self, stream: Stream, profile: Profile):
        return stream.normal(self.shape).abs() + 1 / profile.peak()


@op.inputs
def inputs(case: Axes):
    return {
        "x": Data((case.rows, case.width), power=0.5, edit=lambda values, stream: values * 2),
        "weight": Weight((case.classes, case.width)),
        "gain": Positive((case.classes,), dtype=torch.float32),
        "picks": Built((case.classes,), lambda stream: stream.permutation(case.classes), dtype=torch.int64),
        "eps": case.eps,
        "gate": case.gate,
        "bias": Normal((case.classes,)) if case.bias else None,
    }


@op.constraint
def stride_fits(case):
    return "the stride exceeds the width" if case.stride > case.width else None


@op.reference
def cosine(x, weight, gain, picks, eps, gate, bias=None):
    with in_float32():
        length = (x.square().sum(-1, keepdim=True) + eps).sqrt()
    y = gradient_error(x / length) @ weight.T * gain
    if in_noisy_run():
        y = y + rounding_error(y)
    y = {"none": y, "silu": torch.nn.functional.silu(y), "softmax": torch.softmax(y, -1)}[gate]
    return y if bias is None else y + bias, picks


@op.comparable
def in_any_order(outputs, **arguments):
    return {"y": outputs["y"], "order": outputs["order"].sort().values}
