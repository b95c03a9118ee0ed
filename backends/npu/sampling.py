"""Filtering logits. The kernels take p in the logits' dtype, so those are widened, as vLLM does."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import function
from .._shared.ascend.graphs import require_no_capture
from .._shared.vendor_library import require

MAX_K = 1024


def check_top_k(logits: Tensor, top_k: Tensor | None = None, min_p: Tensor | None = None) -> None:
    large = [] if top_k is None else [each for each in top_k.tolist() if each > MAX_K]
    if min_p is not None:  # that kernel skips the filter for such a row
        require(all(each >= logits.shape[1] for each in large), "npu_top_k_top_p_sample takes k up to 1024")
    elif large:
        assume("npu_top_k_top_p takes a k above 1024: vllm-ascend relies on it, the manual forbids it")


def top_k_top_p(
    logits: Tensor, top_k: Tensor | None = None, top_p: Tensor | None = None, min_p: Tensor | None = None
) -> Tensor:
    require(logits.numel(), "the filtering kernels take no empty tensor")
    rows, tokens = logits.shape
    top_k = None if top_k is None else top_k.clamp_max(tokens)
    if min_p is None:
        kernel = function("npu_top_k_top_p")
        require(top_k is not None or top_p is not None, "npu_top_k_top_p needs p or k")
        kept = kernel(logits if top_p is None else logits.float(), top_p, top_k)
    else:
        kernel = function("npu_top_k_top_p_sample", needs="min_ps")
        require_no_capture("npu_top_k_top_p_sample")
        assume("npu_top_k_top_p_sample keeps the token that crosses p, and applies min_p to probabilities")
        off_k, off_p = min_p.new_zeros(rows, dtype=torch.int32), min_p.new_ones(rows)
        filters = off_k if top_k is None else top_k, off_p if top_p is None else top_p
        kept = kernel(logits.float(), *filters, min_ps=min_p, is_need_logits=True)[1]
    filtered: Tensor = kept.to(logits.dtype)
    return filtered
