"""What the recurrent ops share: packed sequences for a scan, and a pool of states for one step."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from kconform.contract import (
    Built,
    CaseSettings,
    Choice,
    Flag,
    GradientInto,
    Operand,
    Param,
    Rows,
    Size,
    Stream,
)

# `seq` is the longest sequence's length.
SCAN_SHAPES: dict[str, Size] = {
    "sequences": Size(1, longest=256),
    "seq": Rows(longest=4099, common=(64, 128)),
}
SCAN_PARAMS: dict[str, Param] = {
    # ragged: any lengths. equal: all are `seq`. empty: every other sequence has no token, from the first on.
    # edges: on and around the usual chunk sizes. short: 1 to 5 tokens, beside one sequence of `seq`.
    # padded: the last half have no token, as in a batch that is filled up for a graph.
    "lengths": Choice(("ragged", "equal", "empty", "edges", "short", "padded"), "ragged"),
    "initial_state": Flag(),
    "final_state_grad": GradientInto("final_state"),
}
STEP_SHAPES: dict[str, Size] = {"batch": Rows(longest=777)}
STEP_PARAMS: dict[str, Param] = {
    # Which rows have slot -1, and NaN for inputs: every third from the first, the last third, or all.
    "padding": Choice(("none", "scattered", "tail", "all"), "none"),
    # Whether states that no row names hold NaN. The op must then list `states` in `nonfinite`.
    "unused_nan": Flag(),
}

_CHUNK_EDGES = tuple(chunk + step for chunk in (64, 128, 32, 16, 256, 192) for step in (0, 1, -1))
_SHORT = (1, 2, 3, 1, 4, 5)


@lru_cache(maxsize=1024)
def _lengths(sequences: int, longest: int, pattern: str) -> tuple[int, ...]:
    # They set the tensors' shapes, so they follow from the sizes alone.
    if pattern == "empty":
        filled = _lengths(sequences // 2, longest, "ragged")
        return tuple(filled[index // 2] if index % 2 else 0 for index in range(sequences))
    if pattern == "padded":
        return _lengths(sequences - sequences // 2, longest, "ragged") + (0,) * (sequences // 2)
    if pattern == "ragged":
        others = (Stream(f"{sequences} {longest}").integers(longest, (sequences,)) + 1).tolist()
        others[2::4] = [1] * len(others[2::4])
    else:
        choices = {"equal": (), "edges": _CHUNK_EDGES, "short": _SHORT}[pattern]
        others = [each for each in choices if each < longest] or [longest]
    return tuple(
        min(others[(index - 1) % len(others)], longest) if index else longest for index in range(sequences)
    )


def lengths(case: CaseSettings) -> tuple[int, ...]:
    """The sequences' lengths, before `cu_seqlens` shuffles them."""
    return _lengths(case.sequences, case.seq, case.lengths)


def tokens(case: CaseSettings) -> int:
    return sum(lengths(case))


def cu_seqlens(case: CaseSettings) -> Built:
    """The order follows the seed, so that `after` shows boundaries kept from an earlier call."""

    def build(_: Stream) -> Tensor:
        counts = torch.tensor([0, *lengths(case)])
        filled = counts > 0
        counts[filled] = counts[filled][case.stream("cu_seqlens").permutation(int(filled.sum()))]
        return counts.cumsum(0)

    return Built((case.sequences + 1,), build, dtype=torch.int32, expandable=False)


def side_by_side(packed: Tensor, cu_seqlens: Tensor, multiple: int = 1) -> tuple[Tensor, Tensor]:
    """[T,...] as [B,S,...] with zeros for padding, and the mask [B,S] that packs it again."""
    counts = cu_seqlens.diff()
    step = torch.arange(-(-int(counts.max()) // multiple) * multiple)
    real = step < counts[:, None]
    rows = (cu_seqlens[:-1, None] + step).where(real, len(packed))
    return torch.cat([packed, packed.new_zeros(1, *packed.shape[1:])])[rows], real


def pool_size(case: CaseSettings) -> int:
    """How many states the pool holds. Some are always unused."""
    return int(case.batch + case.batch // 8 + 3)


def _is_padding(case: CaseSettings) -> Tensor:
    row, tail = torch.arange(case.batch), int(2 * case.batch // 3)
    patterns = {"none": row < 0, "scattered": row % 3 == 0, "tail": row >= tail, "all": row >= 0}
    return patterns[case.padding]


def _slots(case: CaseSettings) -> Tensor:
    padding, last = _is_padding(case), pool_size(case) - 1
    chosen = case.stream("slots").permutation(last - 1)[: int((~padding).sum())] + 1
    # The pool's ends are as real as any other slot. With padding, the last is left for a -1 that wraps round.
    if len(chosen) > 1:
        chosen[-1] = 0
    if len(chosen) > 2 and case.padding == "none":
        chosen[1] = last
    return torch.full((case.batch,), -1).masked_scatter(~padding, chosen)


def slots(case: CaseSettings) -> Built:
    """int32 [batch]: distinct and shuffled, with -1 for padding."""
    return Built((case.batch,), lambda _: _slots(case), dtype=torch.int32, expandable=False)


def step_input(case: CaseSettings, operand: Operand) -> Operand:
    """An operand [batch,...], with NaN in the padding rows."""
    return operand if case.padding == "none" else _with_nan(operand, lambda: _is_padding(case))


def state_pool(case: CaseSettings, operand: Operand) -> Operand:
    """An operand [pool_size,...], with NaN in the unused states if the case asks for it."""

    def unused() -> Tensor:
        slot = torch.arange(pool_size(case))
        # A padding row's NaN that lands in the last state must show.
        return ~torch.isin(slot, _slots(case)) & (slot < len(slot) - 1)

    return _with_nan(operand, unused) if case.unused_nan else operand


def _with_nan(operand: Operand, rows: Callable[[], Tensor]) -> Operand:
    def edit(values: Tensor, stream: Stream) -> Tensor:
        values = operand.edit(values, stream) if operand.edit else values
        return values.index_fill(0, rows().nonzero()[:, 0], torch.nan)

    return dataclasses.replace(operand, edit=edit, expandable=False)


def real_rows(slots: Tensor, y_rank: int) -> dict[str, Tensor]:
    """For `op.judged`: a padding row's output does not count."""
    return {"y": (slots != -1).view(-1, *[1] * (y_rank - 1))}
