"""Faults in dropout: its rate, its scale, its random numbers and its backward."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.planting import Planter, backward_only
from .kernels import CORRECT, Numbers, dropout, uniform

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def with_numbers(name: str, numbers: Numbers, **declared: Any) -> None:
    catalogue.fault("dropout", name, **declared)(partial(dropout, numbers=numbers))


def repeating(period: int, count: int, seed: int) -> Tensor:
    return uniform(min(period, count), seed)[torch.arange(count) % period]


def shifted_by_the_seed(count: int, seed: int) -> Tensor:
    return uniform(count + 4096, seed >> 10)[4 * (seed % 1024) :][:count]


def with_kept_tail(count: int, seed: int) -> Tensor:
    return uniform(count, seed).where(torch.arange(count) < count // 128 * 128, 1)


with_numbers("nothing is dropped", lambda count, seed: torch.ones(count))
with_numbers("the numbers are not uniform", lambda count, seed: uniform(count, seed).square())
with_numbers("the rate is 10% too low", lambda count, seed: uniform(count, seed) * 1.1)
with_numbers(
    "the numbers have 8 bits", lambda n, seed: (uniform(n, seed) * 256).floor() / 256, dtypes=["bfloat16"]
)
with_numbers("four neighbours share a number", lambda n, seed: uniform(n, seed)[torch.arange(n) // 4])
with_numbers("the numbers repeat in each tile of 1024", partial(repeating, 1024))
with_numbers("the numbers repeat after 65,536", partial(repeating, 1 << 16))
with_numbers("the numbers repeat after 2^20", partial(repeating, 1 << 20), dtypes=["bfloat16"])
with_numbers("the seed only moves the counter", shifted_by_the_seed)
with_numbers("the last part-filled tile is never dropped", with_kept_tail)
plant.misled("dropout", "the seed is ignored", lambda true: {"seed": 0})
plant.misled("dropout", "a global generator is used", lambda true: {"seed": int(torch.randint(1 << 31, ()))})
plant.backward_misled("dropout", "the backward draws another mask", lambda true: {"seed": true.seed + 1})
plant.backward_misled("dropout", "the backward drops nothing", lambda true: {"p": 0.0})
common.grid_ends("dropout", "d0", 0, 65535)
common.gradient_tail_unwritten("dropout", "x", "d1", -1, 1024)
common.result_through_bfloat16("dropout")
common.stale_options("dropout", "x", "p")


def unscaled(x: Tensor, p: float, seed: int) -> Tensor:
    return dropout(x * (1 - p), p, seed)


catalogue.fault("dropout", "the kept values are not scaled")(unscaled)
catalogue.fault("dropout", "the gradient is not scaled")(backward_only(dropout, unscaled))


@catalogue.fault("dropout", "all rows share a mask", when=lambda case: case.d1 > 1)
def _by_column(x: Tensor, p: float, seed: int) -> Tensor:
    return dropout(x, p, seed, partial(repeating, x.shape[-1]))


def _in_memory_order(x: Tensor, p: float, seed: int) -> Tensor:
    order = sorted(range(x.dim()), key=x.stride, reverse=True)
    return dropout(x.permute(order), p, seed).movedim(list(range(x.dim())), order)


catalogue.fault(
    "dropout", "only the forward's mask is in memory order", when=lambda case: "x" in case.layouts
)(backward_only(_in_memory_order, dropout))
