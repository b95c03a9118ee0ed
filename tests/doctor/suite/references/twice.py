from .double import make

op = make("twice")


@op.judge(instead_of=("y",))
def judge(outputs, x, mode):
    return None if outputs["y"].double().equal(2 * x.double()) else "y is not twice x"
