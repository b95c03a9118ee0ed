"""The sizes, options and operands that `ssm_scan` and `ssm_step` share."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Flag, Normal, Param, Size, Stream

SHAPES = {
    "heads": Size(longest=385),
    "groups": Size(1, divides="heads", longest=127),
    "head_dim": Size(longest=385, common=(128,)),
    "state_dim": Size(longest=385, common=(16, 128)),
}
PARAMS: dict[str, Param] = {
    "d": Flag(),
    "dt_bias": Flag(),
    "softplus": Flag(),
    # mixed: some heads remember one token, and some hundreds. none: all forget next to nothing.
    # strong: all forget within a token, so exp of a chunk's total overflows if its sign is turned.
    "decay": Choice(("mixed", "none", "strong"), "mixed"),
    # Δ. usual: about 0.2. small: 0.001 to 0.06, as in a new model. extreme: some vanish, and some reach 128.
    "steps": Choice(("usual", "small", "extreme"), "usual"),
}

# Exponents of two, head by head. The first head has a long memory, since it may be the only one.
_RATES = {"mixed": (-5, 0, -2, 2, -7, 3), "none": (-20,), "strong": (4, 6, 5)}
_SPIKE_SHARE = 1 / 16


def _octaves(stream: Stream, exponents: range, shape: tuple[int, ...]) -> Tensor:
    """Values spread over those powers of two, by exact arithmetic."""
    powers = torch.tensor([2.0**each for each in exponents])[stream.integers(len(exponents), shape)]
    return powers * (1 + stream.integers(1 << 23, shape) / (1 << 23))


def _a(case: CaseSettings, stream: Stream) -> Tensor:
    rates = _RATES[case.decay]
    powers = torch.tensor([2.0 ** rates[head % len(rates)] for head in range(case.heads)])
    return -powers * _octaves(stream, range(1), (case.heads,))


def _dt_bias(case: CaseSettings) -> Tensor:
    """Without softplus, it has either sign, and is so small that no rounding can make Δ negative."""
    sizes = _octaves(case.stream("dt_bias"), range(1), (case.heads,))
    if case.softplus:
        return sizes * (-3 if case.steps == "small" else -1)
    signs = 1 - torch.arange(case.heads) % 2 * 2
    return sizes * signs * (2.0**-9 if case.steps == "small" else 2.0**-4)


def _dt(case: CaseSettings, stream: Stream, shape: tuple[int, int]) -> Tensor:
    small = case.steps == "small"
    if case.softplus:
        values = stream.normal(shape) - (5 if small else 1.5)
    else:
        values = _octaves(stream, range(-10, -4) if small else range(-5, -1), shape)
    if case.steps == "extreme":
        # Across softplus's usual threshold of 20, and past where its exp overflows.
        spikes = _octaves(stream, range(1, 7), shape)
        values = values.where(~stream.chance(_SPIKE_SHARE, shape), spikes)
        if case.softplus or not case.dt_bias:
            values = values.where(~stream.chance(2 * _SPIKE_SHARE, shape), -spikes if case.softplus else 0)
    return values - _dt_bias(case) if case.dt_bias else values


def _powers(case: CaseSettings) -> tuple[float, float]:
    """The share of the distribution's range that x and b each get, and the share of c."""
    return (0.25, 0.0) if case.dtype == torch.float16 else (0.5, 0.5)


def _headroom(case: CaseSettings, longest: int) -> tuple[float, float]:
    """Factors on x and c. Kernels may round the state and its gradient to float16, so both must fit."""
    if case.dtype != torch.float16:
        return 1.0, 1.0
    extreme = case.steps == "extreme"
    # The sum of Δ over the tokens that a state remembers.
    memory = min(longest * (2.5 if extreme else 0.3), 2.0 ** -min(_RATES[case.decay]))
    of_x = max(memory / 64, 32 if extreme else 1) * math.sqrt(max(1, case.head_dim / 16))
    of_c = (8 if extreme else 1) * (16 if case.profile.upstream_exponent > 0 else 1)
    return 1 / of_x, 1 / of_c


def _scaled(shape: tuple[int, ...], power: float, factor: float, **keywords: Any) -> Data:
    return Data(shape, power, edit=lambda values, _: values * factor, **keywords)


def layer_inputs(case: CaseSettings, tokens: int, longest: int) -> dict[str, Any]:
    """All the arguments but the states and what indexes them."""
    (power, c_power), (of_x, of_c) = _powers(case), _headroom(case, longest)
    # Terms of one sign add up faster.
    one_sign = case.profile.sign or case.profile.offset_exponent
    terms = case.state_dim if one_sign else math.sqrt(case.state_dim)
    by_token, by_head, by_group = (tokens, case.heads), (case.heads,), (tokens, case.groups, case.state_dim)
    # Only together are dt and its bias sure to give Δ ≥ 0.
    free = case.softplus or not case.dt_bias
    dt_bias = Built(by_head, lambda _: _dt_bias(case), dtype=torch.float32, expandable=free)
    return {
        "x": _scaled((*by_token, case.head_dim), power, of_x),
        "dt": Built(by_token, lambda stream: _dt(case, stream, by_token), expandable=free or tokens > 1),
        "a": Built(by_head, lambda stream: _a(case, stream), dtype=torch.float32),
        "b": Data(by_group, power),
        "c": _scaled(by_group, c_power, of_c / terms),
        # A larger skip term would hide the state's share of y in 16 bits.
        "d": Normal(by_head, of_c / 2, dtype=torch.float32) if case.d else None,
        "dt_bias": dt_bias if case.dt_bias else None,
        "softplus": case.softplus,
    }


def states(case: CaseSettings, count: int, longest: int) -> Data:
    """States of the size of x times b."""
    shape = (count, case.heads, case.head_dim, case.state_dim)
    return _scaled(shape, 2 * _powers(case)[0], _headroom(case, longest)[0], dtype=torch.float32)
