"""A small op whose `trick` option tells a kernel how to misbehave."""

import torch.nn.functional as F

from kconform.contract import Data, Normal, Op, Size


class Word:
    default = "none"
    required = False

    def read(self, text):
        return text


def make(name):
    op = Op(name, shapes={"width": Size(8)}, params={"trick": Word()}, differentiable=("x",))

    @op.inputs
    def inputs(case):
        return {"x": Data((3, case.width)), "weight": Normal((case.width,)), "trick": case.trick}

    @op.reference
    def gate(x, weight, trick):
        return F.silu(x).mul(weight)

    return op


op = make("gate")
