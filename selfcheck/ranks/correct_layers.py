"""Correct layers that end in a collective."""

from functools import reduce as fold

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import SEQUENTIAL
from .._shared.types import Pair
from .layers import all_reduce_rms_norm, linear_reduce_scatter, normed
from .transport import gathered, scattered, traded

catalogue = Catalogue()

catalogue.correct("all_reduce_rms_norm", "one shot, in float32", plain=True)(all_reduce_rms_norm)
catalogue.correct("linear_reduce_scatter", "partial products travel in float32", plain=True)(
    linear_reduce_scatter
)


@catalogue.correct(
    "all_reduce_rms_norm", "two shots, in place: each rank norms some rows, and rounds at every hop"
)
def two_shots(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, group: ProcessGroup, weight_offset: float
) -> Pair:
    rank, size = group.rank(), group.size()
    shares = x.tensor_split(size)
    counts = [len(each) for each in shares]
    total = fold(torch.add, traded(shares, [counts[rank]] * size), residual.tensor_split(size)[rank])
    y = normed(total.float(), weight, eps, weight_offset).to(x.dtype)
    return x.copy_(torch.cat(traded([y] * size, counts))), residual.copy_(
        torch.cat(traded([total] * size, counts))
    )


@catalogue.correct("all_reduce_rms_norm", "the residual travels with the first rank's x")
def early_residual(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, group: ProcessGroup, weight_offset: float
) -> Pair:
    total = fold(torch.add, gathered(x if group.rank() else x + residual))
    unit = normed(total.float(), torch.ones(()), eps).to(x.dtype)
    return (unit * (weight.float() + weight_offset)).to(x.dtype), total


@catalogue.correct("linear_reduce_scatter", "sequential sums, stored products, rounded at every hop")
def stored_products(x: Tensor, weight: Tensor) -> Tensor:
    return fold(torch.add, scattered(SEQUENTIAL.matmul(x.float(), weight.float().T).to(x.dtype))[::-1])
