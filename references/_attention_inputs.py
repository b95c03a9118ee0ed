"""The sizes, options and inputs that the attention ops share."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Built,
    CaseSettings,
    Choice,
    Flag,
    Integer,
    Normal,
    Param,
    Real,
    Size,
    Stream,
)

HEADS = {
    "heads": Size(longest=127, common=(12,)),
    "kv_heads": Size("heads", divides="heads", longest=36),
}
HEAD_DIM = Size(longest=256, common=(80, 96, 128, 192))

SCORE_PARAMS: dict[str, Param] = {
    # Without it, head_dim ** -0.5.
    "scale": Real(minimum=1e-12),
    "window_left": Integer(),
    "window_right": Integer(),
    "alibi": Flag(),
    "softcap": Real(minimum=1e-3),
    # The spread of the scores, and a number added to them all.
    "sharpness": Real(1.0, minimum=1e-3, farthest=100),
    "shift": Real(0.0),
}

# "near" sinks take a good share of the weight. "far" ones take nearly all or none, and overflow exp.
SOFTMAX_PARAMS: dict[str, Param] = {"sinks": Choice(("none", "near", "far"), "none"), "return_lse": Flag()}
V_DIM = Integer(minimum=1)
_FAR_SINKS = (9.0, 200.0, 0.0, -200.0)

# The axes of [B,H,Sq,Sk] that a mask or a bias has in full.
_EXTENTS = {"full": "BHQK", "per_batch": "BQK", "per_head": "HQK", "shared": "QK", "keys": "BK", "row": "K"}
EXTENT = Choice(("none", *_EXTENTS), "none")


def extent_shape(extent: str, sizes: tuple[int, int, int, int]) -> tuple[int, ...]:
    return tuple(size if axis in _EXTENTS[extent] else 1 for axis, size in zip("BHQK", sizes, strict=True))


def _magnification(case: CaseSettings) -> float:
    """Large profiles push q.k out of the 16-bit range; the scale then brings the scores back."""
    return 1.0 if case.scale is not None else max(1.0, case.profile.magnitude(0.6))


def _scale(case: CaseSettings) -> float:
    scale: float | None = case.scale
    return scale or 1 / math.sqrt(case.head_dim) / _magnification(case) ** 2


def score_arguments(case: CaseSettings) -> Arguments:
    bounds = (case.window_left, case.window_right)
    slopes = Built(
        (case.heads,), lambda stream: alibi_slopes(case.heads), dtype=torch.float32, expandable=False
    )
    return {
        "scale": _scale(case),
        "window": None
        if bounds == (None, None)
        else tuple(-1 if bound is None else bound for bound in bounds),
        "alibi_slopes": slopes if case.alibi else None,
        "softcap": case.softcap,
    }


def softmax_arguments(case: CaseSettings, key_count: int) -> Arguments:
    """`key_count` is that of the longest sequence."""
    return {"sinks": None if case.sinks == "none" else _sinks(case, key_count), "return_lse": case.return_lse}


def lse_dtype(case: CaseSettings) -> dict[str, torch.dtype]:
    return {"lse": torch.float32}


def _sinks(case: CaseSettings, key_count: int) -> Normal:
    seen = key_count if case.window_left is None else min(key_count, case.window_left + 1)
    cap = case.softcap or math.inf
    shift = max(-cap, min(cap, case.shift))
    # About the log-sum-exp of the longest row, without a logarithm, whose last bits differ among machines.
    full_row = 0.7 * seen.bit_length() + min(cap, case.sharpness) / 2

    def edit(values: Tensor, stream: Stream) -> Tensor:
        head = torch.arange(case.heads)
        # Some heads suit long rows and some short ones, and some sinks are negative.
        values = values + torch.tensor([full_row, full_row / 2, -1.0])[head % 3] + shift
        if case.sinks == "far":
            values = values + torch.tensor(_FAR_SINKS)[head % len(_FAR_SINKS)]
        # Models store them in their own dtype, and some kernels take them so.
        return values.to(case.dtype)

    return Normal((case.heads,), 0.5, dtype=torch.float32, edit=edit)


def queries(case: CaseSettings, shape: tuple[int, ...]) -> Normal:
    return _score_factor(case, shape, 1.0)


def keys(case: CaseSettings, shape: tuple[int, ...]) -> Normal:
    return _score_factor(case, shape, math.copysign(1.0, case.shift))


def _score_factor(case: CaseSettings, shape: tuple[int, ...], sign: float) -> Normal:
    def edit(values: Tensor, stream: Stream) -> Tensor:
        if case.shift:
            values[..., 0] = sign * math.sqrt(abs(case.shift) / _scale(case))
        return values

    return Normal(shape, _magnification(case) * math.sqrt(case.sharpness), edit=edit)


def alibi_slopes(heads: int) -> Tensor:
    """The published slopes: a geometric series for a power of two, then the odd terms of the next one's."""
    base = 1 << (heads.bit_length() - 1)
    exponents = [(head + 1) / base for head in range(base)]
    exponents += [(head + 0.5) / base for head in range(heads - base)]
    return torch.tensor([2 ** (-8 * exponent) for exponent in exponents])


def mask(extent: str, sizes: tuple[int, int, int, int], empty_rows: bool) -> Built | None:
    if extent == "none":
        return None
    shape = extent_shape(extent, sizes)

    def build(stream: Stream) -> Tensor:
        key, rows = torch.arange(shape[-1]), (*shape[:-1], 1)
        visible = stream.chance(0.7, shape)
        if empty_rows:
            # Left padding, and rows that see nothing at all.
            visible &= key >= stream.integers(shape[-1], rows)
            return visible & (torch.arange(math.prod(rows)) % 3 != 1).view(rows)
        # Every query keeps a key, under a causal mask too: its own, or the first.
        own = torch.arange(shape[-2])[:, None] + shape[-1] - shape[-2] if shape[-2] > 1 else torch.tensor(0)
        return visible | (key == own.clamp_min(0))

    return Built(shape, build, dtype=torch.bool, expandable=shape[0] * shape[1] > 1)


def empty_rows_need_a_mask(case: CaseSettings) -> str | None:
    return "empty_rows needs a mask" if case.empty_rows and case.mask == "none" else None


def ragged_lengths(stream: Stream, count: int, longest: int) -> Tensor:
    """Lengths from 1 to `longest`, with both ends among them where there is room."""
    lengths = stream.integers(longest, (count,)) + min(1, longest)
    lengths[3::4] = min(1, longest)
    lengths[min(1, count - 1) :: 7] = longest
    return lengths
