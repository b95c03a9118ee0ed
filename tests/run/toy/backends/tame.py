import torch.nn.functional as F

from kconform import Backend

backend = Backend("tame", description="a right kernel")


@backend.kernel("gate")
def gate(x, weight):
    return F.silu(x) * weight
