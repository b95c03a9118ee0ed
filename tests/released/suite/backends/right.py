import torch
import torch.distributed as dist

from kconform import Backend, called

backend = Backend("right", device="cpu")


@backend.kernel("cosine")
def cosine(x, weight, gain, picks, eps, gate, **options):
    called("right.cosine")
    wide = x.float()
    y = wide * (wide.square().sum(-1, keepdim=True) + eps).rsqrt() @ weight.float().T * gain
    y = {"none": y, "silu": torch.nn.functional.silu(y), "softmax": y.softmax(-1)}[gate]
    y = y if options.get("bias") is None else y + options["bias"]
    return y.to(x.dtype), picks.flip(0).int()


@backend.kernel("broadcast")
def broadcast(x, group):
    dist.broadcast(y := x.clone(), 0, group)
    return y
