"""Attention over latent rows: one row is every head's key, and its first channels are the value."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Data, Flag, Normal, Operand, Param, Rows, Size, Stream

from . import _landmarks as landmarks
from ._attention import Result, attend, rearranged
from ._attention_inputs import SCORE_PARAMS

SHAPES: dict[str, Size] = {
    "heads": Size(longest=256, common=(16, 128)),
    "v_dim": Size(longest=777, common=(512,)),
    # The channels after the value's, which only the scores use.
    "rope_dim": Rows(longest=256),
}
PARAMS: dict[str, Param] = {
    **{name: SCORE_PARAMS[name] for name in ("scale", "sharpness", "shift")},
    "landmarks": Flag(),
}

# The scale undoes the rows' size. With this power, a scaled query stays in float16's normal range.
_POWER = 0.8


def attend_rows(
    q: Tensor, rows: Tensor, used: Tensor, scale: float, v_dim: int, return_lse: bool = False
) -> Result:
    """q is [B,H,C] and rows [B,S,C]. Only those rows count for which `used` [B,S] is True."""
    k = rows.where(used[..., None], 0)[:, None]
    # The heads all see the same keys, so they can stand as one head's queries.
    mixed = attend(
        q[:, None], k, k[..., :v_dim], scale, torch.tensor(0), mask=used[:, None, None], return_lse=return_lse
    )
    return rearranged(mixed, lambda each: each[:, 0])


def width(case: CaseSettings) -> int:
    return int(case.v_dim + case.rope_dim)


def _row_size(case: CaseSettings) -> float:
    magnitude = case.profile.magnitude(_POWER)
    return magnitude if magnitude < 1 else case.profile.peak(_POWER)


def scale(case: CaseSettings) -> float:
    """The case's own is for rows with a spread of 1."""
    return float(case.scale or 1 / math.sqrt(width(case))) / _row_size(case)


def _shifting_factor(case: CaseSettings) -> float:
    return math.sqrt(abs(case.shift) / (scale(case) * _row_size(case)))


def rows_overflow(case: CaseSettings) -> str | None:
    largest = max(1.0, _row_size(case)) * max(8 * math.sqrt(case.sharpness), _shifting_factor(case))
    return f"the rows leave the range of {case.dtype}" if largest > torch.finfo(case.dtype).max else None


def queries_and_rows(
    case: CaseSettings, tokens: int, leading: tuple[int, ...], marked: Callable[[], Tensor], keys: int
) -> tuple[Operand, Operand]:
    """`marked()` gives the landmarks among the rows, and `keys` is the most that one query sees."""
    spread, size = math.sqrt(case.sharpness), _row_size(case)

    def edit_queries(values: Tensor, stream: Stream) -> Tensor:
        if case.shift:
            values[..., 0] = _shifting_factor(case)
        return values

    def edit_rows(values: Tensor, stream: Stream) -> Tensor:
        # These keep the scores apart where the distribution makes the values alike, or most of them small.
        values[..., case.v_dim :] = stream.normal((*leading, case.rope_dim)) * size
        values = values * spread
        if case.shift:
            values[..., 0] = math.copysign(_shifting_factor(case) * size, case.shift)
        return values

    q = Normal((tokens, case.heads, width(case)), spread, edit=edit_queries)
    rows = Data((*leading, width(case)), _POWER, edit=edit_rows)
    return landmarks.planted(q, rows, marked, keys, scale(case), size) if case.landmarks else (q, rows)
