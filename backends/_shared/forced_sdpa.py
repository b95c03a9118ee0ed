"""scaled_dot_product_attention with every kernel but one turned off."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from kconform import Backend, Unsupported, assume, called

from .flash_attention import DTYPES
from .sdpa_conversion import Window, query_positions, sdpa_arguments, visible_keys
from .vendor_library import release, require

_ATEN_OPS = {
    SDPBackend.FLASH_ATTENTION: "_scaled_dot_product_flash_attention",
    SDPBackend.EFFICIENT_ATTENTION: "_scaled_dot_product_efficient_attention",
    SDPBackend.CUDNN_ATTENTION: "_scaled_dot_product_cudnn_attention",
}
_BIAS_ALIGNMENT = 16


def add_attention(backend: Backend, kernel: SDPBackend, dtypes: tuple[str, ...] = DTYPES) -> None:
    calls = f"torch.nn.functional.scaled_dot_product_attention ({kernel.name})"
    prepare = _note_blind_queries if kernel == SDPBackend.CUDNN_ATTENTION else None

    @backend.kernel("attention", dtypes=dtypes, calls=calls, prepare=prepare)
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
        return_lse: bool = False,
        v_dim: int | None = None,
    ) -> Any:
        # Imported here because it brings in torch's compiler, which takes seconds.
        from torch.nn.attention.bias import causal_lower_right

        plain = all(each is None for each in (window, alibi_slopes, mask, bias))
        # The kernels do this without a mask, and that is the path which decoding takes.
        from_the_end = causal and plain and 0 < q.shape[2] < k.shape[2]
        if from_the_end and (not return_lse or kernel == SDPBackend.FLASH_ATTENTION):
            arguments = sdpa_arguments(q, k, v, scale)
            # The flash op's own causal mask ends at the bottom right.
            ending = (
                {"is_causal": True}
                if return_lse
                else {"attn_mask": causal_lower_right(q.shape[2], k.shape[2])}
            )
        else:
            arguments, ending = sdpa_arguments(q, k, v, scale, causal, window, alibi_slopes, mask, bias), {}
        with _forced(kernel):
            if not return_lse:
                return F.scaled_dot_product_attention(**arguments | ending)
            torch._fused_sdp_choice(**arguments)  # it refuses what the function would
        return _with_lse(kernel, **arguments | ending)


def _note_blind_queries(q: Tensor, k: Tensor, causal: bool, window: Window, mask: Tensor | None) -> None:
    visible = visible_keys(query_positions(q, k), k.shape[2], causal, window, mask)
    if visible is not None and not visible.any(-1).all():
        assume("this kernel gives zeros for a query that sees no key, as torch's math kernel does")


def _with_lse(
    kernel: SDPBackend,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    enable_gqa: bool = False,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The op behind scaled_dot_product_attention, which drops its second result."""
    require(release(torch) >= (2, 5), "the lse is taken from the attention ops of torch 2.5 or later")
    require(len(query), "the fused ops take no empty batch")
    if kernel == SDPBackend.FLASH_ATTENTION:
        require(query.shape[3] % 8 == 0, "the flash op takes head sizes that are multiples of 8")
    else:
        options["attn_bias"] = bias = None if attn_mask is None else _aligned_bias(attn_mask, query)
        options["compute_log_sumexp"] = True
    if enable_gqa and kernel == SDPBackend.EFFICIENT_ATTENTION:
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value))
    called(f"torch.ops.aten.{_ATEN_OPS[kernel]}")
    y, lse, *_ = getattr(torch.ops.aten, _ATEN_OPS[kernel])(query, key, value, **options)
    # cuDNN's has a last axis of 1. The efficient kernel's is padded, and 0 for a query that sees no key.
    lse = lse.detach().flatten(2)[..., : query.shape[2]]
    if kernel == SDPBackend.EFFICIENT_ATTENTION and bias is not None:
        lse = lse.masked_fill(bias.isneginf().all(-1), -math.inf)
    return y, lse


def _aligned_bias(mask: Tensor, query: Tensor) -> Tensor:
    keys = mask.shape[-1]
    bias = query.new_zeros(*mask.shape[:-1], keys + -keys % _BIAS_ALIGNMENT)[..., :keys]
    bias = bias.copy_(mask) if mask.is_floating_point() else bias.masked_fill_(~mask, -math.inf)
    return bias.expand(*query.shape[:3], keys)


@contextmanager
def _forced(kernel: SDPBackend) -> Iterator[None]:
    warned_always = torch.is_warn_always_enabled()
    with warnings.catch_warnings(record=True) as said, sdpa_kernel(kernel):
        warnings.simplefilter("always")
        torch.set_warn_always(True)  # some reasons are otherwise given once in a process
        try:
            yield
            return
        except RuntimeError as error:
            if "No available kernel" not in str(error):
                raise
        finally:
            torch.set_warn_always(warned_always)
    # torch gives its reasons as warnings, among remarks on the kernels that are turned off.
    remarks = (str(each.message).partition(" (Triggered internally")[0] for each in said)
    reasons = [text for text in remarks if "not used because" not in text and "runtime disabled" not in text]
    raise Unsupported(f"torch refuses {kernel.name}: {' '.join(dict.fromkeys(reasons)) or 'no reason given'}")
