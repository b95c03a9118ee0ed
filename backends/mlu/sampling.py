"""Filtering logits, and drawing tokens. Both kernels take float32, to which vLLM casts the logits."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.layouts import dense
from .._shared.vendor_library import require
from .indices import multiples
from .library import FLOATS, backend, find


def _check_top_k(top_k: Tensor | None) -> None:
    require(top_k is None or (top_k < 10000).all(), "apply_topkp_v2 takes k below 10,000")


@backend.kernel("top_k_top_p", dtypes=FLOATS, calls="apply_topkp_v2", prepare=_check_top_k)
def top_k_top_p(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    apply_filters = find("apply_topkp_v2")
    require(any(each is not None for each in (top_k, top_p, min_p)), "apply_topkp_v2 needs a filter")
    if top_p is not None:
        assume("the token that takes the mass past top_p stays")
    if min_p is not None:
        assume("min_p comes after the other filters, and needs neither of them")
    temperature, tokens = (
        logits.new_ones(len(logits), dtype=torch.float32),
        multiples(logits.shape[1], logits),
    )
    filters = map(dense, (min_p, top_k, top_p))
    filtered: Tensor = apply_filters(dense(logits.float()), tokens, temperature, *filters)[0]
    return filtered.to(logits.dtype)


def _check_temperature(temperature: Tensor) -> None:
    require((temperature > 0).all(), "random_sample has no greedy mode")


@backend.kernel("sample", dtypes=FLOATS, calls="random_sample", composed=True, prepare=_check_temperature)
def sample(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    random_sample = find("random_sample")
    # It takes probabilities, which vLLM also makes with torch.
    chances = (logits.float() / temperature[:, None]).softmax(-1).contiguous()
    torch.mlu.manual_seed(seed)  # type: ignore[attr-defined]
    ids: Tensor = random_sample(chances, True, {})
    return ids[:, 0]
