"""scaled_dot_product_attention with every kernel but one turned off."""

from __future__ import annotations

import warnings
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from kconform import Backend, Unsupported, assume

from .flash_attention import DTYPES
from .sdpa_conversion import Window, sdpa_arguments


def add_attention(backend: Backend, kernel: SDPBackend, dtypes: tuple[str, ...] = DTYPES) -> None:
    calls = f"torch.nn.functional.scaled_dot_product_attention ({kernel.name})"

    @backend.kernel("attention", dtypes=dtypes, calls=calls)
    def attention(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scale: float,
        causal: bool = False,
        window: Window = None,
        alibi_slopes: Tensor | None = None,
        mask: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        # Imported here because it brings in torch's compiler, which takes seconds.
        from torch.nn.attention.bias import causal_lower_right

        plain = all(each is None for each in (window, alibi_slopes, mask, bias))
        if causal and plain and 0 < q.shape[2] < k.shape[2]:
            # The kernels do this without a mask, and that is the path which decoding takes.
            arguments = sdpa_arguments(q, k, v, scale)
            arguments["attn_mask"] = causal_lower_right(q.shape[2], k.shape[2])
        else:
            arguments = sdpa_arguments(q, k, v, scale, causal, window, alibi_slopes, mask, bias)
            _note_blind_queries(arguments.get("attn_mask"))
        return _call(kernel, arguments)


def _note_blind_queries(mask: Tensor | None) -> None:
    if mask is not None and (mask.isneginf() if mask.is_floating_point() else ~mask).all(-1).any():
        assume("this kernel gives zeros for a query that sees no key, as torch's math kernel does")


def _call(kernel: SDPBackend, arguments: dict[str, Any]) -> Tensor:
    with warnings.catch_warnings(record=True) as said, sdpa_kernel(kernel):
        warnings.simplefilter("always")
        try:
            return F.scaled_dot_product_attention(**arguments)
        except RuntimeError as error:
            if "No available kernel" not in str(error):
                raise
    # torch gives its reasons as warnings, among remarks on the kernels that are turned off.
    remarks = (str(each.message).partition(" (Triggered internally")[0] for each in said)
    reasons = [text for text in remarks if "not used because" not in text and "runtime disabled" not in text]
    raise Unsupported(f"torch refuses {kernel.name}: {' '.join(dict.fromkeys(reasons)) or 'no reason given'}")
