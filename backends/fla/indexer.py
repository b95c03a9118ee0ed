"""The indexer of DeepSeek's sparse attention, which fla has in plain torch only."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported

from .base import DTYPES, backend

_MOST_SCORES = 2**22


@backend.kernel("sparse_indexer", dtypes=DTYPES, calls="fla.ops.dsa.naive_dsa_indexer", composed=True)
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    from fla.ops.dsa.naive import naive_dsa_indexer

    earlier = len(k) - len(q)
    if earlier < 0 or (earlier and q.shape[1] * len(k) ** 2 > _MOST_SCORES):
        raise Unsupported(
            "it takes one query for each key, and only a short context can be filled up with queries"
        )
    q, weights = F.pad(q, (0, 0, 0, 0, earlier, 0)), F.pad(weights, (0, 0, earlier, 0))
    ids: Tensor = naive_dsa_indexer(q[None], k[None], weights[None], top, activation="relu")
    return ids[0, earlier:]
