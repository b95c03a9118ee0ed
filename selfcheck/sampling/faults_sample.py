"""Faults in a sampler: its temperature, its arithmetic and its random numbers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import Planter
from .._shared.types import HALVES
from .kernels import CORRECT, Draw, at_mass, by_noise, by_running_sum, gumbel, sample, uniform

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
misled = partial(plant.misled, "sample")


def drawing(name: str, **declared: Any) -> Callable[[Draw], Any]:
    return lambda draw: catalogue.fault("sample", name, **declared)(partial(sample, draw=draw))


def with_numbers(name: str, numbers: Callable[[int, int], Tensor]) -> None:
    """A search in the running sum. `numbers` gives one for each of that many rows, from a seed."""
    drawing(name)(lambda x, seed: at_mass(x.double().softmax(-1).cumsum(-1), numbers(len(x), seed)[:, None]))


def with_noise(name: str, numbers: Callable[[int, int, int], Tensor], **declared: Any) -> None:
    """Gumbel noise. `numbers` gives one for each token of each row, from a seed."""
    drawing(name, **declared)(lambda x, seed: (x + gumbel(numbers(len(x), x.shape[1], seed))).argmax(-1))


def counted(counters: Tensor) -> Tensor:
    """A good generator that works from a counter alone."""
    for shift, factor in ((30, -4658895280553007687), (27, -7723592293110705685), (31, 1)):
        counters = (counters ^ (counters >> shift & (1 << 64 - shift) - 1)) * factor
    return (counters & (1 << 53) - 1).double() / (1 << 53)


misled("argmax poses as a sampler", lambda true: {"temperature": true.temperature * 0})
for percent in (10, 3):
    misled(
        f"the temperature is {percent}% too high",
        lambda true, percent=percent: {"temperature": true.temperature * (1 + percent / 100)},  # type: ignore[misc]
    )
misled("the temperature is applied twice", lambda true: {"temperature": true.temperature.square()})
misled(
    "all rows take the first temperature", lambda t: {"temperature": t.temperature[:1].expand(len(t.logits))}
)
misled(
    "a temperature of 0 is taken as 1", lambda t: {"temperature": t.temperature.where(t.temperature > 0, 1)}
)
misled(
    "a temperature of 0 is raised to 0.001", lambda true: {"temperature": true.temperature.clamp(min=1e-3)}
)
misled("temperatures over 2 are lowered to 2", lambda true: {"temperature": true.temperature.clamp(max=2)})
misled("the seed is ignored", lambda true: {"seed": 0})
misled("the seed's lowest bit is lost", lambda true: {"seed": true.seed >> 1})
misled("a global generator is used", lambda true: {"seed": int(torch.randint(1 << 31, ()))})
misled("-inf is raised to -10000", lambda true: {"logits": true.logits.clamp(min=-1e4)})
common.grid_ends("sample", "copies", 0, 1024)

with_numbers("all rows share one number", lambda rows, seed: uniform((1,), seed).expand(rows))
with_numbers(
    "the numbers repeat every 256 rows", lambda rows, seed: uniform((256,), seed)[torch.arange(rows) % 256]
)
with_numbers(
    "a row's counter is the seed plus its index", lambda rows, seed: counted(seed + torch.arange(rows))
)
with_numbers("the numbers have 8 bits", lambda rows, seed: (uniform((rows,), seed) * 256).floor() / 256)
with_noise("all rows share their noise", lambda rows, vocab, seed: uniform((1, vocab), seed))
with_noise(
    "a token's counter is the seed plus its place",
    lambda rows, vocab, seed: counted(seed + torch.arange(rows * vocab)).view(rows, vocab),
)
with_noise(
    "the noise repeats in each tile of 1024 tokens",
    lambda rows, vocab, seed: uniform((rows, 1024), seed)[:, torch.arange(vocab) % 1024],
    when=over("vocab", 1024),
)
with_noise(
    "the noise comes from float16 numbers",
    lambda rows, vocab, seed: uniform((rows, vocab), seed).half().clamp(max=1 - 2**-11).float(),
)
drawing("the noise has the wrong sign")(lambda x, seed: (x - gumbel(uniform(x.shape, seed))).argmax(-1))
drawing("the last token is never drawn", when=over("vocab", 1))(
    lambda x, seed: by_running_sum(x, seed).clamp(max=x.shape[1] - 2)
)
drawing("tokens past the last whole tile of 1024 are never drawn", when=over("vocab", 1024, 1024))(
    lambda x, seed: by_noise(x[:, : x.shape[1] // 1024 * 1024], seed)
)
drawing("ids wrap round at 65,536", when=over("vocab", 65536), dtypes=HALVES)(
    lambda x, seed: by_running_sum(x, seed) % 65536
)
drawing("only the 1024 likeliest tokens are drawn", when=over("vocab", 1024))(
    lambda x, seed: by_running_sum(x.where(x >= x.topk(1024).values[:, -1:], -math.inf), seed)
)
drawing("probabilities under 1e-4 are flushed")(
    lambda x, seed: by_running_sum(x.where(x.softmax(-1) >= 1e-4, -math.inf), seed)
)


@drawing("the running sum is stored in bfloat16")
def _coarse_sum(scaled: Tensor, seed: int) -> Tensor:
    return at_mass(scaled.softmax(-1).cumsum(-1).bfloat16().double(), uniform((len(scaled), 1), seed))


@drawing("the largest logit is not subtracted")
def _overflowing(scaled: Tensor, seed: int) -> Tensor:
    return at_mass(scaled.exp().cumsum(-1).double(), uniform((len(scaled), 1), seed))


@drawing("a uniform float32 of 0 makes infinite noise", when=over("vocab", 65536), dtypes=["float32"])
def _infinite_noise(scaled: Tensor, seed: int) -> Tensor:
    return (scaled.softmax(-1) / -(1 - uniform(scaled.shape, seed, torch.float32)).log()).argmax(-1)


@catalogue.fault("sample", "the scaled logits overflow float16", dtypes=["float16"])
def _scaled_in_place(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    return sample(logits, temperature, seed, lambda scaled, seed: by_noise(scaled.half().float(), seed))
