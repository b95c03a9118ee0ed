"""Faults in attention over packed sequences."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.memory import read_with
from .._shared.planting import GITHUB, Planter, program_key, with_gradient
from .kernels import CORRECT, attention, tiled_attention_varlen
from .ops import varlen
from .scores import sequence_scores

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)
_first_strides: dict[str, list[tuple[int, ...]]] = {}


def _no_exit_without_queries(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    if not q.shape[2]:
        k, v = (with_gradient(each, torch.empty_like) for each in (k, v))
    return attention(q, k, v, **options)


def _no_exit_without_keys(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return attention(q, k, v, **options) + (0 if k.shape[2] else torch.empty_like(q))


catalogue.fault(
    "attention_varlen",
    "a sequence without queries leaves grad k and grad v unwritten",
    report=GITHUB + "Dao-AILab/flash-attention/pull/2421",
)(varlen(_no_exit_without_queries))
catalogue.fault("attention_varlen", "a sequence without keys is left unwritten")(
    varlen(_no_exit_without_keys)
)
plant.misled(
    "attention_varlen",
    "equal totals are taken for equal lengths",
    lambda true: {"cu_seqlens_k": true.cu_seqlens_q} if len(true.q) == len(true.k) else {},
)


@plant.reported(
    "attention_varlen", "GQA decode assumes a query per sequence", "Dao-AILab/flash-attention/pull/2875"
)
def decode_without_gaps(q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, **options: Any) -> Tensor:
    """The silent form: where the report's reshape raises, query t goes to sequence t."""
    if q.shape[1] > k.shape[1] and int(cu_seqlens_q.diff().max()) == 1:
        cu_seqlens_q = torch.arange(len(cu_seqlens_q)).clamp(max=len(q))
    return tiled_attention_varlen(q, k, v, cu_seqlens_q, **options)


@plant.reported(
    "attention_varlen",
    "a window past the context drops causality",
    "tlc-pack/libflash_attn/pull/11",
    when=lambda case: case.window_left,
)
def short_context(**call: Any) -> Tensor:
    left, right = call.get("window") or (-1, -1)
    if (right == 0 or call.get("causal")) and left >= call["cu_seqlens_k"].diff().max():
        call.update(window=None, causal=False)
    return tiled_attention_varlen(**call)


@plant.reported(
    "attention_varlen",
    "a graph keeps its strides",
    "flashinfer-ai/flashinfer/pull/4270",
    when=lambda case: case.after is not None,
    reset=_first_strides.clear,
)
def stale_strides(q: Tensor, k: Tensor, v: Tensor, **call: Any) -> Tensor:
    first = _first_strides.setdefault(program_key(q, k, **call), [x.stride() for x in (q, k, v)])
    return tiled_attention_varlen(*map(read_with, (q, k, v), first), **call)


def _packed_scores(
    q: Tensor, k: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Iterator[Tensor]:
    for rows, keys in zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True):
        yield sequence_scores(q[slice(*rows)], k[slice(*keys)], **options)


@plant.reported(
    "attention_varlen",
    "the soft cap's exponentials overflow",
    "vllm-project/vllm/issues/56578",
    when=lambda case: case.softcap,
)
def overflowing_cap(v: Tensor, **call: Any) -> Tensor:
    out = tiled_attention_varlen(v=v, **call)
    if not (cap := call.get("softcap")):
        return out
    call.update(softcap=None, alibi_slopes=None)
    uncapped = _packed_scores(**call)
    spoilt = [((x.abs() / cap).exp().isinf() & x.isfinite()).any(-1, keepdim=True) for x in uncapped]
    return out.masked_fill(torch.cat(spoilt), math.nan)
