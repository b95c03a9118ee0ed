import torch.distributed as dist

from kconform import Backend, Unsupported, assume

backend = Backend("across_ranks")


@backend.kernel("all_reduce", dtypes="fp32")
def all_reduce(x, reduce, group):
    if reduce != "max":
        raise Unsupported("only max")
    assume("the library has max")
    dist.all_reduce(y := x.contiguous(), dist.ReduceOp.MAX, group)
    return y
