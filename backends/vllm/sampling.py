"""The sampler's kernels."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.layouts import dense, fresh, unit_last_stride
from .._shared.vllm_releases import OPS, entry
from .base import kernel, on_cpu, row_numbers

_WORKER = "vllm.v1.worker.gpu"
_BITMASK_BLOCK = 8192


@kernel("top_k_top_p", overwrites=["logits"], calls="apply_top_k_top_p and apply_min_p")
def top_k_top_p(
    logits: Tensor, top_k: Tensor | None = None, top_p: Tensor | None = None, min_p: Tensor | None = None
) -> Tensor:
    if top_k is not None:
        with conversion():  # as vLLM does when it takes a request
            top_k = top_k.clamp(max=logits.shape[1])
    # vLLM's sampler also widens the logits first. Both casts are exact.
    rows: Tensor = entry("vllm.v1.sample.ops.topk_topp_sampler.apply_top_k_top_p")(
        logits.float(), dense(top_k), dense(top_p)
    )
    if min_p is not None:
        rows = unit_last_stride(rows)
        entry(f"{_WORKER}.sample.min_p.apply_min_p")(rows, row_numbers(rows), min_p.contiguous())
    return rows.to(logits.dtype)


@on_cpu("top_k_top_p")
def top_k_top_p_on_cpu(logits: Tensor, top_k: Tensor | None = None, top_p: Tensor | None = None) -> Tensor:
    return top_k_top_p(logits, top_k, top_p)


def _draw(name: str, logits: Tensor, temperature: Tensor, seed: int, **options: bool) -> Any:
    """Each row is a request of its own. They share the seed, and stand at different positions."""
    rows = row_numbers(logits, dtype=torch.int64)
    requests = (rows, temperature.contiguous(), torch.full_like(rows, seed), rows)
    return entry(name)(
        unit_last_stride(logits), *requests, apply_temperature=True, is_drafting=False, **options
    )


@kernel("sample", calls="gumbel_sample")
def sample(logits: Tensor, temperature: Tensor, seed: int) -> Any:
    return _draw(f"{_WORKER}.sample.gumbel.gumbel_sample", logits, temperature, seed)


@on_cpu("sample")
def sample_on_cpu(logits: Tensor, temperature: Tensor, seed: int) -> Any:
    return _draw("vllm._cpu_ops.gumbel_sample_cpu", logits, temperature, seed, use_fp64=False)


@kernel("token_bitmask", calls="_apply_grammar_bitmask_kernel")
def token_bitmask(logits: Tensor, bitmask: Tensor) -> Tensor:
    rows, words = unit_last_stride(logits), fresh(bitmask)
    grid = (len(rows), math.ceil(rows.shape[1] / _BITMASK_BLOCK))
    entry(f"{_WORKER}.structured_outputs._apply_grammar_bitmask_kernel")[grid](
        *(rows, rows.stride(0), row_numbers(rows), row_numbers(rows, extra=1)),
        *(words, words.stride(0), rows.shape[1]),
        MASK_STRIDE=1,
    )
    return rows


# The kernel reads the penalties in the logits' dtype.
@kernel("repetition_penalty", dtypes=["float32"], calls="apply_repetition_penalties_cuda")
def repetition_penalty(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    rows, in_prompt, in_output = logits.contiguous(), seen.new_zeros(seen.shape), seen.new_zeros(seen.shape)
    in_prompt[:, ::2], in_output[:, 1::2] = seen[:, ::2], seen[:, 1::2]  # so that both masks matter
    entry(f"{OPS}.apply_repetition_penalties_cuda")(rows, in_prompt, in_output, penalty.contiguous())
    return rows
