import os

from kconform import Backend, Unsupported

from . import right

backend = Backend("wrong", extends="right", inherit=[])


@backend.kernel("cosine", calls="wrong.cosine")
def cosine(x, weight, gain, picks, eps, gate):
    width = x.shape[1]
    if width == 10:
        os._exit(1)
    if width == 12:
        raise Unsupported("not twelve")
    y, order = right.cosine(x, weight, gain, picks, eps, gate)
    if width == 14:
        picks.zero_()
    return y * (1.004 if width == 64 else 1), order
