"""How the rows of a grouped product are shared out among the experts."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Stream

GROUPS = Choice(("ragged", "even", "some_empty", "one"), "ragged")


def group_sizes(case: CaseSettings) -> Built:
    def build(stream: Stream) -> Tensor:
        shares = stream.integers(8, (case.experts,)) + 1
        if case.groups == "even":
            shares[:] = 1
        elif case.groups == "one":
            shares *= torch.arange(case.experts) == stream.integers(case.experts, (1,))
        elif case.groups == "some_empty" and case.experts > 1:
            # The first, two in a row and the last.
            shares[0], shares[2:4], shares[max(2, case.experts - 1) :] = 0, 0, 0
        ends: Tensor = shares.cumsum(0) * case.tokens // shares.sum()
        return ends.diff(prepend=ends.new_zeros(1))

    return Built((case.experts,), build, dtype=torch.int64, expandable=False)
