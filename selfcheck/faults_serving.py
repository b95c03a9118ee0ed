"""Faults in packed sequences, paged caches, routing and quantisation."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _experts
from ._arithmetic import stored
from ._attention import Attention, Kernel, attention, kv_cache_write, paged, varlen
from ._planting import CORRECT, GITHUB, HALVES, given, gradient_of, misreading, then, with_gradient

catalogue = Catalogue()


def _misled(op: str, name: str, change: Callable[[Any], dict[str, Any]], **details: Any) -> None:
    catalogue.fault(op, name, **details)(given(CORRECT[op], change))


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
_misled(
    "attention_varlen",
    "equal totals are taken for equal lengths",
    lambda true: {"cu_seqlens_k": true.cu_seqlens_q} if len(true.q) == len(true.k) else {},
)


@catalogue.fault(
    "paged_attention",
    "unused slots get weight zero instead of being skipped",
    report=GITHUB + "vllm-project/vllm/pull/53856",
)
def _zero_times_junk(**true: Any) -> Tensor:
    last = true["block_table"].gather(1, (true["seq_lens"][:, None].long() - 1) // true["v_cache"].shape[1])
    junk = true["v_cache"][last[:, 0]].mul(0).sum((1, 2))
    y: Tensor = paged(Attention())(**true) + junk[:, None]
    return y


_misled(
    "paged_attention", "pages are read in sorted order", lambda x: {"block_table": x.block_table.sort()[0]}
)
_misled(
    "paged_attention",
    "a length that fills its last page loses a key",
    lambda true: {"seq_lens": true.seq_lens - (true.seq_lens % true.k_cache.shape[1] == 0).int()},
)
_misled(
    "paged_attention",
    "page numbers are held in 8 bits",
    lambda true: {"block_table": true.block_table % 256},
    when=lambda case: case.batch * case.seq > 256 * case.block,
)
_misled(
    "paged_attention",
    "the window starts on a page's edge",
    lambda true: {"window": (true.window[0] | (true.k_cache.shape[1] - 1), -1)},
    when=lambda case: case.window_left,
)
_misled("kv_cache_write", "slot -1 is written to slot 0", lambda true: {"slots": true.slots.clamp_min(0)})
_misled(
    "kv_cache_write",
    "slot -1 wraps round",
    lambda true: {"slots": true.slots % (true.k_cache.shape[0] * true.k_cache.shape[1])},
)
_misled("kv_cache_write", "slot 0 is skipped", lambda true: {"slots": true.slots.where(true.slots > 0, -1)})
_misled(
    "kv_cache_write",
    "the first skipped slot ends the writing",
    lambda true: {"slots": true.slots.where((true.slots < 0).cumsum(0) == 0, -1)},
)
_misled(
    "kv_cache_write",
    "slots are held in 16 bits",
    lambda true: {"slots": true.slots.short().long()},
    when=lambda case: case.tokens > 32768,
)


@catalogue.fault("kv_cache_write", "the value cache is addressed with the key cache's strides")
def _shared_strides(k_cache: Tensor, v_cache: Tensor, **others: Any) -> tuple[Tensor, Tensor]:
    kv_cache_write(k_cache=k_cache, v_cache=v_cache.as_strided(k_cache.shape, k_cache.stride()), **others)
    return k_cache, v_cache


def _routing(name: str, scores: Callable[[Tensor], Tensor], **details: Any) -> None:
    kernel: Kernel = lambda logits, k, renormalize: _experts.best_of(scores(logits.float()), k, renormalize)  # noqa: E731
    catalogue.fault("moe_topk", name, **details)(kernel)


def _choosing(name: str, choose: Callable[[Tensor, int], Tensor], **details: Any) -> None:
    @catalogue.fault("moe_topk", name, **details)
    def kernel(logits: Tensor, k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
        ids = choose(logits.float(), k)
        weights = logits.float().softmax(-1).gather(1, ids)
        return weights / weights.sum(-1, keepdim=True) if renormalize else weights, ids


def _zeroing_the_chosen(scores: Tensor, k: int) -> Tensor:
    scores, ids = scores.clone(), []
    for _ in range(k):
        ids.append(scores.argmax(-1, keepdim=True))
        scores.scatter_(1, ids[-1], 0)
    return torch.cat(ids, 1)


def _first_of_equals(logits: Tensor, k: int) -> Tensor:
    return (logits[:, None] == logits.topk(k).values[..., None]).int().argmax(-1)


_routing("the maximum is not subtracted", lambda x: x.exp() / x.exp().sum(-1, keepdim=True))
_routing("probabilities are stored in bfloat16", lambda x: stored(x.softmax(-1), torch.bfloat16))
_routing(
    "padding to a power of two scores 0",
    lambda x: torch.cat([x, x.new_zeros(len(x), -x.shape[1] % 8)], 1).softmax(-1)[:, : x.shape[1]],
)
_choosing("experts are chosen on float16 probabilities", lambda x, k: x.softmax(-1).half().topk(k).indices)
_choosing(
    "chosen experts score 0, and beat negative logits",
    _zeroing_the_chosen,
    report=GITHUB + "sgl-project/sglang/pull/3705",
)
_choosing(
    "underflow makes one expert fill several slots",
    lambda x, k: _zeroing_the_chosen(x.softmax(-1), k),
    report=GITHUB + "vllm-project/vllm/pull/39391",
)
_choosing("tied experts get the same id", _first_of_equals)
_choosing(
    "ids are held in 8 bits", lambda x, k: x.topk(k).indices % 256, when=lambda case: case.experts > 256
)
_misled("moe_topk", "renormalize is ignored for k = 1", lambda x: {"renormalize": x.renormalize and x.k > 1})

_misled(
    "grouped_linear",
    "an empty group shifts the later experts' weights",
    lambda true: {"group_sizes": true.group_sizes[(true.group_sizes == 0).int().argsort(stable=True)]},
)


@catalogue.fault("grouped_linear", "an empty group's grad weight is left unwritten")
def _empty_groups_skipped(**true: Any) -> Any:
    used = true["group_sizes"][:, None, None] > 0
    return gradient_of(CORRECT["grouped_linear"], "weight", lambda x: x.where(used, torch.empty_like(x)))(
        **true
    )


def _quantising(
    name: str,
    scales: Callable[[Tensor, torch.dtype], Tensor] = _experts.row_scales,
    encode: Callable[[Tensor, torch.dtype], Tensor] = _experts.encode,
    to: str = "",
    **details: Any,
) -> None:
    @catalogue.fault("quantize", name, when=lambda case: case.to.startswith(to), **details)
    def kernel(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
        scale = scales(x, to)
        return encode(x.float() / scale, to), scale[..., 0]


def _before_encoding(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor, torch.dtype], Tensor]:
    return lambda scaled, to: _experts.encode(change(scaled), to)


_quantising("the scale ignores negative values", lambda x, to: _experts.row_scales(x.clamp_min(0), to))
_quantising("the scale is at least 1e-7", lambda x, to: _experts.row_scales(x, to).clamp_min(1e-7))
_quantising(
    "the scale is stored in x's dtype",
    lambda x, to: stored(_experts.row_scales(x, to), x.dtype),
    dtypes=HALVES,
)
_quantising(
    "a row of zeros is divided by zero",
    lambda x, to: x.float().abs().amax(-1, keepdim=True) / _experts.largest_code(to),
    to="float8",
)
_quantising("codes are truncated", encode=_before_encoding(torch.trunc), to="int8")
_quantising("x / scale is stored in float16", encode=_before_encoding(partial(stored, dtype=torch.float16)))
_quantising(
    "subnormal codes are flushed", encode=_before_encoding(lambda x: x * (x.abs() >= 2**-6)), to="float8"
)
_quantising(
    "the top exponent is taken for overflow",
    encode=_before_encoding(lambda x: x.where(x.abs() < 256, x * math.inf)),
    to="float8",
    report=GITHUB + "sgl-project/sglang/pull/37140",
)

_misled("scaled_linear", "the first row's scale serves all", lambda true: {"x_scale": true.x_scale[:1]})
_misled(
    "scaled_linear",
    "the bias is scaled with the product",
    lambda true: {"bias": true.bias * true.weight_scale},
    when=lambda case: case.bias,
)
_misled(
    "scaled_linear",
    "the scales are stored in float16",
    lambda true: {name: stored(getattr(true, name), torch.float16) for name in ("x_scale", "weight_scale")},
)
catalogue.fault(
    "scaled_linear",
    "-128 is read as -127",
    dtypes=["float32", "float16"],
    when=lambda case: case.format == "int8",
)(misreading(CORRECT["scaled_linear"], "x", lambda x: x.clamp_min(-127)))
catalogue.fault("scaled_linear", "float8 codes saturate at 240", when=lambda case: case.format != "int8")(
    misreading(CORRECT["scaled_linear"], "weight", lambda x: x.float().clamp(-240, 240))
)
catalogue.fault("scaled_linear", "results saturate at float16's range", dtypes=["float32", "bfloat16"])(
    then(CORRECT["scaled_linear"], lambda y: y.clamp(-65504, 65504))
)
