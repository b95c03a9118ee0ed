"""How many new queries each sequence of a serving step has, and how many tokens lie before them."""

from __future__ import annotations

from functools import lru_cache

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Stream

from ._pages import edge_lengths

# ragged: any counts of queries. equal: `seq_q` each, as in speculative decoding.
# mixed: two of three sequences decode one token. decodes_first: the same, sorted.
# as_if_equal: unequal counts whose mean is whole. With a `seq_q` of 2, there is one query a sequence in all.
# empty: every other sequence has no query, and half of those have no key either.
# edges: counts and lengths on and around the edges of pages and tiles.
LENGTHS = Choice(("ragged", "equal", "mixed", "decodes_first", "as_if_equal", "empty", "edges"), "ragged")


@lru_cache(maxsize=1024)
def _query_counts(sequences: int, longest: int, pattern: str, block: int) -> tuple[int, ...]:
    # They set q's shape, so they follow from the sizes alone.
    index = torch.arange(sequences)
    counts = Stream(f"{sequences} {longest}").integers(longest, (sequences,)) + 1
    if pattern == "ragged":
        counts[3::4] = 1
    elif pattern == "equal":
        counts[:] = longest
    elif pattern in ("mixed", "decodes_first"):
        counts[index % 3 != 0] = 1
    elif pattern == "as_if_equal":
        counts = longest - 1 + torch.tensor([1, -1, 0])[index % 3]
        if sequences % 3 == 1:
            counts[-1] -= 1
    elif pattern == "empty":
        counts[index % 2 != 0] = 0
    elif pattern == "edges":
        counts = edge_lengths(sequences, longest, block)
    counts[0] = longest
    return tuple(counts.clamp(0, longest).tolist())


def query_total(case: CaseSettings) -> int:
    return sum(_query_counts(case.sequences, case.seq_q, case.lengths, case.block))


def _contexts(case: CaseSettings, counts: Tensor) -> Tensor:
    contexts = case.stream("contexts").integers(case.context + 1, counts.shape)
    if case.pages == "shared":
        # So that some pages are common to all.
        contexts = contexts.clamp_min(case.context // 2)
    elif case.lengths == "edges":
        # In turn, a sequence ends at an edge and its queries start at one. The counts are in another order.
        contexts = edge_lengths(len(counts), case.context, case.block).flip(0)
        contexts[::2] -= counts[::2]
    else:
        contexts[2::5] -= (contexts + counts)[2::5] % case.block
        contexts[3::5] -= contexts[3::5] % case.block
        contexts[4::5] = 0
    if case.lengths == "empty":
        contexts[1::4] = 0
    contexts[0] = case.context
    return contexts.clamp_min(0)


def counts_and_contexts(case: CaseSettings) -> tuple[Tensor, Tensor]:
    """The order and the contexts follow the seed, so that `after` shows a plan kept from an earlier call."""
    counts = torch.tensor(_query_counts(case.sequences, case.seq_q, case.lengths, case.block))
    contexts, order = _contexts(case, counts), case.stream("order").permutation(case.sequences)
    if case.lengths == "decodes_first":
        order = order[counts[order].argsort(stable=True)]
    elif case.lengths == "empty":
        # Sequences with no query come first and last, as well as in between.
        ends = order[counts[order] == 0][:2]
        order = torch.cat([ends[:1], order[~torch.isin(order, ends)], ends[1:]])
    return counts[order], contexts[order]
