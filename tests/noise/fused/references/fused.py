from kconform.contract import Choice, Data, Normal, Op, Size, Weight

from ._functions import FUNCTIONS

op = Op(
    "fused",
    shapes={"batch": Size(2), "channels": Size(multiple=2), "length": Size(minimum=3)},
    params={"fn": Choice(tuple(FUNCTIONS)), "fault": Choice(("none", "scaled", "own"), "none")},
    differentiable=("x", "filters", "bias"),
)


@op.inputs
def inputs(case):
    return {
        "x": Data((case.batch, case.channels, case.length), power=0.5 if case.fn == "var" else 1),
        "filters": Weight((case.channels, case.channels, 3)),
        "bias": Normal((case.channels,)),
        "fn": case.fn,
        "fault": case.fault,
    }


@op.reference
def fused(x, filters, bias, fn, fault):
    return FUNCTIONS[fn](x, filters, bias)
