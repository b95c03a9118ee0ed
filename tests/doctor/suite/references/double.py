"""A small op whose `mode` tells the kernel what to assume, and how to go wrong."""

from kconform.contract import Choice, Data, Op, Size

MODES = ("plain", "true", "false", "fatal", "twins", "zeros", "declined", "listed", "odd", "raises")


def make(name):
    op = Op(name, shapes={"width": Size(8)}, params={"mode": Choice(MODES, "plain")})

    @op.inputs
    def inputs(case):
        return {"x": Data((3, case.width)), "mode": case.mode}

    @op.reference
    def double(x, mode):
        return x * (0 if mode == "zeros" else 2)

    return op


op = make("double")
