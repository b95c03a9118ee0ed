"""Correct gated delta rules."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import EXACT, STYLES
from .._shared.types import Kernel, Pair
from .chunked import Chunked
from .kernels import approximate_exp, gated_delta_step, token_by_token

catalogue = Catalogue()

_SCANS: dict[str, Kernel] = {
    "token by token, approximate exp": token_by_token,
    "chunks of 128, 16-bit operands, an inverse merged from blocks": Chunked(128, merges_blocks=True),
    "chunks of 48, 16-bit operands, approximate exp, grad g from q and k": Chunked(
        48, exp=approximate_exp, subtracts_first=True, decay_gradient_from_keys=True
    ),
}
for name, kernel in _SCANS.items():
    catalogue.correct("gated_delta_rule", name)(kernel)

for name, ops in STYLES.items():
    catalogue.correct("gated_delta_step", name, plain=ops is EXACT)(partial(gated_delta_step, ops=ops))


@catalogue.correct("gated_delta_step", "in place, as chunks of one token with 16-bit operands")
def through_the_chunked_kernel(states: Tensor, slots: Tensor, **arguments: Any) -> Pair:
    if not len(slots):
        return arguments["v"].clone(), states
    boundaries, real = torch.arange(len(slots) + 1), slots != -1
    y, new = Chunked(1)(cu_seqlens=boundaries, initial_state=states[slots.long()], **arguments)
    states[slots[real].long()] = new[real]
    return y, states
