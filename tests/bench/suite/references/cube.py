"""An op whose option tells the tests' kernel how to behave."""

from kconform.contract import Choice, Data, Op, Rows, Size

TRICKS = (
    "none wrong declines slow_start converts prepares copies by_address by_shape by_content idles_later "
    "idles_sometimes idles_when_timed idle_backward thread lazy patches_clocks crashes hangs "
    "declines_when_timed"
)
op = Op(
    "cube",
    shapes={"rows": Rows(4), "width": Size(64)},
    params={"trick": Choice(tuple(TRICKS.split()), "none")},
    differentiable=("x",),
    rowwise=("x",),
)


@op.inputs
def inputs(case):
    return {"x": Data((case.rows, case.width)), "trick": case.trick}


@op.reference
def cube(x, trick):
    return x * x * x
