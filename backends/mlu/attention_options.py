"""The options that the prefill and the decode kernel share."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import assume

from .._shared.flash_attention import Window
from .._shared.vendor_library import require
from .library import is_recent

NO_KEYS = "a query that sees no key gives zeros, and an lse of -inf"
Result = Tensor | tuple[Tensor, Tensor]


def assume_for_lengths(queries: list[int], keys: list[int], causal: bool, window: Window) -> None:
    """Each list has an entry for each sequence."""
    reach = 0 if causal else (window or (-1, -1))[1]
    pairs = list(zip(queries, keys, strict=True))
    if (causal or window) and any(rows != columns for rows, columns in pairs):
        assume("with unequal lengths, the last query lines up with the last key")
    if any(rows and (not columns or 0 <= reach < rows - columns) for rows, columns in pairs):
        assume(NO_KEYS)
    if 0 in queries:
        assume("a sequence may have no queries")


def assume_for_scores(alibi_slopes: Tensor | None, sinks: Tensor | None) -> None:
    if alibi_slopes is not None:
        assume("ALiBi adds -slope * |p - j|, as FlashAttention does, and counts in the lse")
    if sinks is not None:
        assume("a sink is one more logit, to which the scale does not apply")


def lse_of(returned: Any, q: Tensor) -> Tensor:
    """From [...,H,S] to the [...,S,H] of q."""
    lse: Any = returned[1] if isinstance(returned, tuple) else None
    if not is_recent():
        shape = (*q.shape[:-3], q.shape[-2], q.shape[-3])
        require(getattr(lse, "shape", None) == shape, "this release does not return the lse as 1.12 does")
    transposed: Tensor = lse.mT
    return transposed
