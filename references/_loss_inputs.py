"""The operands of a fused loss. Its one result hides much, so the places where kernels slip get weight."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Operand, Stream, Weight

from . import _landmarks

IGNORED = Choice(("none", "some", "leading", "trailing", "runs", "all_but_edges", "all_but_one"), "none")
_SHIFTING_CHANNEL = 8.0


def _edges(length: int) -> Tensor:
    """Both ends, and both sides of a few likely splits."""
    return _landmarks.of_sequences(torch.arange(length), torch.tensor([length]))[0]


def _counted(case: CaseSettings) -> Tensor:
    """The rows that are not ignored. Long stretches of the others leave whole chunks with nothing to do."""
    row, quarter = torch.arange(case.tokens), max(1, case.tokens // 4)
    counted = {
        "none": row >= 0,
        "some": row % 3 != 1,
        "leading": row >= case.tokens - quarter,
        "trailing": row < quarter,
        "runs": (row < quarter // 2 + 1) | (row >= case.tokens - quarter),
        "all_but_edges": _edges(case.tokens),
        "all_but_one": row == case.tokens // 2,
    }
    rows: Tensor = counted[case.ignored]
    return rows


def target(case: CaseSettings) -> Operand:
    def build(stream: Stream) -> Tensor:
        counted, edges = _counted(case), _edges(case.vocab).nonzero()[:, 0]
        chosen = stream.integers(case.vocab, (int(counted.sum()),))
        chosen[3::5] = edges[stream.integers(len(edges), chosen[3::5].shape)]
        chosen[0::5], chosen[2::5] = case.vocab - 1, 0
        chosen = chosen.where(chosen != case.ignore_index, (chosen + 1) % case.vocab)
        return torch.full((case.tokens,), case.ignore_index).masked_scatter(counted, chosen)

    first_counts = case.ignored not in ("leading", "all_but_one")
    return Built((case.tokens,), build, dtype=torch.int64, expandable=first_counts)


def factors(case: CaseSettings) -> tuple[Operand, Operand]:
    """x and the weight. Their first channel adds `shift` to every logit."""

    def of_x(values: Tensor, stream: Stream) -> Tensor:
        if case.shift:
            values[:, 0] = _SHIFTING_CHANNEL
        return values

    def of_weight(values: Tensor, stream: Stream) -> Tensor:
        # Large values of x would otherwise leave it to rounding which logit wins.
        values *= case.spread / max(1.0, case.profile.peak() / 4)
        if case.shift:
            values[:, 0] = case.shift / _SHIFTING_CHANNEL
        return values

    x, weight = Data((case.tokens, case.hidden), edit=of_x), Weight((case.vocab, case.hidden), edit=of_weight)
    if case.plain or case.hidden == 1:
        return x, weight

    def lifts() -> Tensor:
        # Among a dozen equal landmarks, the loss of the last class would be within bfloat16's rounding.
        return torch.cat([_edges(case.vocab)[:-1], torch.tensor([1.25])])

    return _landmarks.planted(x, weight, lifts, case.vocab, scale=1.0)
