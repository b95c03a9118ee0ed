"""What the ops of sampling share: their sizes, their logits, and options with a value for each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Flag, Param, Real, Rows, Size, Stream

from ._scores import SHIFT, kept_entries

SHAPES = {"batch": Rows(), "vocab": Size(common=(31, 32, 33, 1024))}
PARAMS: dict[str, Param] = {
    "spread": Real(2.0, minimum=0, maximum=64),
    # One token of each row, the leader, is set to this. It is often the last or the first.
    "lead": Real(minimum=-1000, maximum=1000),
    "shift": SHIFT,
    "ties": Flag(),
    "alike": Flag(),
    "order": Choice(("random", "ascending", "descending"), "random"),
    "masked": Choice(("none", "scattered", "leading", "trailing", "most", "all_but_one"), "none"),
    # Every other masked token gets this logit in place of -inf.
    "floor": Real(minimum=-6e4, maximum=0),
}
MIXED = "mixed"


@dataclass(frozen=True)
class PerRow:
    """One number for all rows, or `mixed`: the rows differ, as the requests in a batch do."""

    number: Real
    required = False

    @property
    def default(self) -> float | None:
        return self.number.default

    def read(self, text: str) -> float | str | None:
        if text.strip().lower() == MIXED:
            return MIXED
        try:
            return self.number.read(text)
        except ValueError as error:
            raise ValueError(f"{error}; it may also be `{MIXED}`") from None


def per_row(
    rows: int, value: float | str | None, mixed: Sequence[float], dtype: torch.dtype = torch.float32
) -> Built | None:
    """The operand for a `PerRow` option."""

    def build(stream: Stream) -> Tensor:
        if value != MIXED:
            return torch.tensor(value, dtype=dtype).expand(rows)
        # As many different values as fit, in no order that repeats.
        turns = stream.permutation(len(mixed))[stream.permutation(rows) % len(mixed)]
        return torch.tensor(mixed, dtype=dtype)[turns]

    return None if value is None else Built((rows,), build, dtype=dtype)


def logits(case: CaseSettings) -> Data:
    shape = (case.batch, case.vocab)

    def edit(values: Tensor, stream: Stream) -> Tensor:
        room = torch.finfo(case.dtype).max / 4
        values = (values * case.spread).clamp(-min(room, 1e30), min(room, 1e30))
        if case.ties:
            values = values.round()
        if case.order != "random":
            values = values.sort(descending=case.order == "descending").values
        leader = _leaders(stream, *shape)
        if case.lead is not None:
            values = values.masked_fill(leader, case.lead)
        if case.masked != "none":
            hidden = torch.full((case.vocab,), -math.inf)
            hidden[1::2] = -math.inf if case.floor is None else case.floor
            values = values.where(_open_tokens(stream, shape, case.masked) | leader, hidden)
        shifted: Tensor = values + case.shift
        return shifted[:1].expand(shape) if case.alike else shifted

    return Data(shape, edit=edit)


def _leaders(stream: Stream, rows: int, vocab: int) -> Tensor:
    places = stream.integers(vocab, (rows, 1))
    places[0::4], places[2::4] = vocab - 1, 0
    return torch.arange(vocab) == places


def _open_tokens(stream: Stream, shape: tuple[int, int], pattern: str) -> Tensor:
    if pattern == "scattered":
        return stream.chance(0.5, shape)
    if pattern == "most":
        # A few dozen, at like places in their tiles. Noise that repeats from tile to tile then shows.
        step = max(4, 1 << (shape[1] // 128).bit_length())
        return torch.arange(shape[1]) % step == stream.integers(step, (shape[0], 1))
    if pattern == "all_but_one":
        return torch.zeros(shape, dtype=torch.bool)
    kept = kept_entries(stream, shape, "leading")
    return kept if pattern == "leading" else kept.flip(-1)
