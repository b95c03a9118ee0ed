"""The inputs that both forms of the gated delta rule take."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Flag, Operand, Param, Real, Size, Stream

DTYPES = ("float32", "float16", "bfloat16")
SHAPES = {
    "heads": Size(longest=256),
    "key_heads": Size("heads", divides="heads", longest=256),
    "key_dim": Size(longest=385, common=(96, 128)),
    "value_dim": Size("key_dim", longest=777, common=(128, 192)),
}
PARAMS: dict[str, Param] = {
    "scale": Real(),
    "normalize_qk": Flag(),
    "per_channel": Flag(),
    # mixed: heads and channels remember 1 to 300 tokens. strong: a chunk's sum of g is beyond exp's range.
    # resets: weak, but now and then one token wipes the state.
    "decay": Choice(("mixed", "none", "weak", "strong", "resets"), "mixed"),
    # beta lies anywhere in (0,1), near 0 or near 1.
    "strength": Choice(("mixed", "faint", "full"), "mixed"),
    # All tokens have one key, so the triangular system of a chunk is as far from diagonal as it can be.
    "repeated_keys": Flag(),
}

_MIXED_RATES = (0.03, 0.3, 0.003, 1.5)
# Rounding to bfloat16 cannot take a key of this length past 1.
_LONGEST_KEY = 1 - 2**-7


def token_operands(case: CaseSettings, tokens: int) -> dict[str, Operand]:
    keyed, gated = (tokens, case.key_heads, case.key_dim), (tokens, case.heads)
    decayed = (*gated, case.key_dim) if case.per_channel else gated
    # A single key would be expanded along its channels, and could then be longer than 1.
    several_keys = tokens * case.key_heads > 1
    return {
        "q": Built(keyed, lambda stream: _directions(case, keyed, stream)),
        "k": Built(keyed, lambda stream: _keys(case, keyed, stream), expandable=several_keys),
        "v": values(case, (*gated, case.value_dim)),
        "g": Built(decayed, lambda stream: _log_decays(case.decay, decayed, stream), dtype=torch.float32),
        "beta": Built(gated, lambda stream: _betas(case.strength, gated, stream)),
    }


def states(case: CaseSettings, count: int) -> Operand:
    return values(case, (count, case.heads, case.key_dim, case.value_dim), torch.float32)


def scale(case: CaseSettings) -> float:
    return float(1 / math.sqrt(case.key_dim) if case.scale is None else case.scale)


def values(case: CaseSettings, shape: tuple[int, ...], dtype: torch.dtype | None = None) -> Operand:
    """In float16 they are smaller, so that the gradients stay in range. Those sum over a whole value."""
    gain, profile = 1.0, case.profile
    if case.dtype == torch.float16 and profile.magnitude() >= 1:
        gain = 0.5 ** (case.value_dim.bit_length() // 2)
        # The gradient of a normalised row grows as the row shrinks, up to 1000 times.
        if case.normalize_qk and (profile.special_rows == "zero" or profile.row_exponent):
            gain /= 16
    return Data(shape, power=0.5, dtype=dtype, edit=lambda drawn, stream: drawn * gain)


def _directions(case: CaseSettings, shape: tuple[int, ...], stream: Stream) -> Tensor:
    drawn = stream.normal(shape)
    # No row is short by chance, however few channels it has.
    drawn[..., 0] += drawn[..., 0].sign() / 2
    # Normalised rows take the whole range, down to where the eps decides.
    whole_range = case.normalize_qk and case.profile.magnitude() >= 2**-10
    return case.profile.shape_data(drawn, stream, 1.0 if whole_range else 0.5)


def _keys(case: CaseSettings, shape: tuple[int, ...], stream: Stream) -> Tensor:
    keys = _directions(case, shape, stream)
    if not case.normalize_qk:
        # In order and in float64, so that every machine gets the same bits.
        lengths = keys.double().square().cumsum(-1)[..., -1:].sqrt().clamp_min(1e-30)
        wanted = (0.6 + 0.8 * _uniform((*shape[:-1], 1), stream)).clamp_max(_LONGEST_KEY)
        keys = (keys / lengths * wanted).float()
    return keys[:1].expand(shape) if case.repeated_keys else keys


def _log_decays(decay: str, shape: tuple[int, ...], stream: Stream) -> Tensor:
    share = _uniform(shape, stream)
    if decay == "mixed":
        lane = sum(torch.meshgrid(*map(torch.arange, shape[1:]), indexing="ij"))
        return -2 * share * torch.tensor(_MIXED_RATES)[lane % len(_MIXED_RATES)]
    if decay == "strong":
        return -1 - 40 * share * share
    if decay == "resets":
        return (-0.01 * share).masked_fill(stream.chance(1 / 24, shape), -120)
    return -0.002 * share if decay == "weak" else torch.zeros(shape)


def _betas(strength: str, shape: tuple[int, ...], stream: Stream) -> Tensor:
    # Every dtype keeps these inside (0,1).
    share = (1 + 254 * _uniform(shape, stream)) / 256
    return {"mixed": share, "faint": (1 + share) / 512, "full": 255 / 256 - share / 32}[strength]


def _uniform(shape: tuple[int, ...], stream: Stream) -> Tensor:
    return stream.integers(1 << 24, shape).float() / (1 << 24)
