"""Kernels that compute in float32 and round once. A case's `fault` makes them slightly wrong."""

import torch
import torch.nn.functional as F

from kconform import Backend

from ..references._functions import FUNCTIONS

backend = Backend("mine")


def with_values(differentiable, values):
    return values.detach() + (differentiable - differentiable.detach())


def running_sum(x, filters, bias):
    """One by one in float32, where torch's CPU kernel would use float64."""
    return with_values(x.cumsum(-1), torch.from_numpy(x.detach().numpy().cumsum(-1)))


def welford_variance(x, filters, bias):
    mean = squares = 0
    for count, term in enumerate(x.detach().unbind(-1), 1):
        earlier, mean = mean, mean + (term - mean) / count
        squares = squares + (term - earlier) * (term - mean)
    return with_values(x.var(-1), squares / (x.shape[-1] - 1))


def tf32_conv1d(x, filters, bias):
    return FUNCTIONS["conv1d"](with_values(x, x.half().float()), filters, bias)


def one_pass_group_norm(x, filters, bias):
    groups = x.view(len(x), 2, -1)
    mean = groups.mean(-1, keepdim=True)
    variance = groups.square().mean(-1, keepdim=True) - mean.square()
    unit = ((groups - mean) * (variance + 1e-5).rsqrt()).view_as(x)
    return unit * filters[0, :, :1] + bias[:, None]


def cumsum_with_16_bit_carry(x, filters, bias):
    tiles = x.unflatten(-1, (-1, 32)).cumsum(-1)
    carries = F.pad(tiles[..., :-1, -1], (1, 0)).cumsum(-1)
    return (tiles + with_values(carries, carries.half().float())[..., None]).flatten(-2)


RIGHT = FUNCTIONS | {"cumsum": running_sum, "var": welford_variance}
WRONG = {"conv1d": tf32_conv1d, "group_norm": one_pass_group_norm, "cumsum": cumsum_with_16_bit_carry}


@backend.kernel("fused")
def fused(x, filters, bias, fn, fault):
    y = (WRONG if fault == "own" else RIGHT)[fn](x.float(), filters.float(), bias.float())
    return (y * (1 + 2**-14) if fault == "scaled" else y).to(x.dtype)
