"""What the ops after a router get from it: each token's experts, and their weights."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Flag, Param, Stream

LOADS = ("random", "even", "crowded", "same", "some_idle")
WEIGHTS = Choice(("scores", "normalized", "signed"), "scores")
PADDING_PARAMS: dict[str, Param] = {
    "dropped": Choice(("none", "some", "most", "last_slot", "last_tokens", "all"), "none"),
    "nan_padding": Flag(),
}


def kept_slots(case: CaseSettings) -> Tensor:
    """[T,k], False where the id is -1."""
    kept = torch.full((case.tokens, case.k), case.dropped != "all")
    if case.dropped == "some":
        kept = case.stream("dropped").chance(0.7, kept.shape)
        kept[2:3] = kept[:1, 0] = False
        # Both ends of the batch have work, so that a lost tile shows.
        kept[:1, -1] = kept[-1:, -1] = True
    elif case.dropped == "most":
        kept = case.stream("dropped").chance(0.15, kept.shape)
        kept[:1] = kept[-1:] = False
        kept[1:2, -1] = True
    elif case.dropped == "last_slot":
        kept[:, -1] = False
    elif case.dropped == "last_tokens":
        kept[(2 * case.tokens + 1) // 3 :] = False
    return kept


def nan_where_unused(
    case: CaseSettings, used: Callable[[Tensor], Tensor]
) -> Callable[[Tensor, Stream], Tensor]:
    """An `edit` for `nan_padding`. `used` gives a mask of the operand from the kept slots."""
    return lambda values, stream: (
        values.where(used(kept_slots(case)), math.nan) if case.nan_padding else values
    )


def _distinct(stream: Stream, pool: Tensor, tokens: int, k: int) -> Tensor:
    """k steps round a shuffled ring, too short to go all the way."""
    steps = stream.integers(len(pool) // k, (tokens, k)) + 1
    places: Tensor = (stream.integers(len(pool), (tokens, 1)) + steps.cumsum(1)) % len(pool)
    return pool[stream.permutation(len(pool))][places]


def _routes(case: CaseSettings, stream: Stream) -> Tensor:
    tokens, k, experts = case.tokens, case.k, case.experts
    pool = torch.arange(experts)
    if case.load == "even":
        return torch.arange(tokens * k).remainder(experts).view(tokens, k)[stream.permutation(tokens)]
    if case.load == "some_idle":
        # The first, the last and two in a row, as far as k allows.
        idle = list(dict.fromkeys([0, experts - 1, 2, 3]))[: experts - k]
        return _distinct(stream, pool[~torch.isin(pool, torch.tensor(idle, dtype=pool.dtype))], tokens, k)
    ids = _distinct(stream, pool, tokens, k)
    if case.load == "repeated":
        ids[::2, -1] = ids[::2, 0]
        ids[1::4] = ids[1::4, :1].clone()
    elif case.load != "random":
        ids = ids.where(stream.chance(0.25 if case.load == "crowded" else 0, (tokens, 1)), ids[-1:])
    # The last expert has work, however few the tokens.
    return (ids - ids[-1:, -1:] - 1).remainder(experts)


def ids(case: CaseSettings) -> Built:
    return Built(
        (case.tokens, case.k),
        lambda stream: _routes(case, stream).where(kept_slots(case), -1),
        dtype=torch.int64,
        # A single row would be expanded along its slots, and name one expert several times.
        expandable=case.dropped == "none" and case.tokens > 1,
    )


def weights(case: CaseSettings) -> Built:
    def build(stream: Stream) -> Tensor:
        shape = (case.tokens, case.k)
        # Results stay near the data's size, whatever k.
        scale = 2.0 ** -(case.k.bit_length() // 2)
        if case.weights == "signed":
            values = stream.normal(shape).mul(scale)
            values.view(-1)[3::5] = 0
            return values
        shares = (stream.integers(1 << 24, shape) + (1 << 21)).double()
        return shares.div(shares.sum(1, keepdim=True) if case.weights == "normalized" else 2**23 / scale)

    return Built(
        (case.tokens, case.k),
        build,
        dtype=torch.float32,
        edit=nan_where_unused(case, lambda kept: kept),
        expandable=not case.nan_padding,
    )


def token_rows(case: CaseSettings, power: float = 1.0) -> Data:
    edit = nan_where_unused(case, lambda kept: kept.any(1, keepdim=True))
    return Data((case.tokens, case.hidden), power, edit=edit, expandable=not case.nan_padding)


def nothing_to_poison(case: CaseSettings) -> str | None:
    return "nan_padding needs dropped slots" if case.nan_padding and case.dropped == "none" else None
