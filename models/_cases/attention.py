"""A layer of attention with a cache of keys and values."""

from __future__ import annotations

from typing import Any

from .._decoder import Attention, Decoder
from . import positions
from .writer import CACHED, LONG_PROMPT, SEQUENCES, Sizes, Writer, shared_or_copied

_PAGES = [16, 256]
# For each head. Llama 4 has a context of ten million.
_MOST_SCORES = 1 << 27
# With data of spread 1, these fill the range of the codes. They differ, so that a swap shows.
_FP8_SCALES = {"k_scale": 0.015, "v_scale": 0.02}


def layer(write: Writer, model: Decoder, attention: Attention) -> None:
    plan = write.plan
    heads = plan.share(attention.heads, "attention heads")
    kv_heads = shared_or_copied(plan, attention.kv_heads, "KV heads")
    sizes = {"heads": heads, "kv_heads": kv_heads, "head_dim": attention.head_dim}
    _projections(write, model.hidden, attention, heads * attention.head_dim, kv_heads * attention.head_dim)
    _norms_and_rotation(write, model, attention, sizes)

    sinks = "near" if attention.sinks else None
    scores = {
        "scale": attention.scales,
        "softcap": attention.softcap,
        "alibi": attention.alibi,
        "sinks": sinks,
    }
    if attention.alibi and plan.ranks > 1:
        plan.note(f"The ALiBi slopes are those of {heads} heads, not a rank's slice of the model's.")
    caches: list[dict[str, Any]] = [{}, _FP8_SCALES] if model.quantization.fp8_cache else [{}]
    for window in attention.windows:
        options = {**scores, "window_left": window and window - 1}
        # A window changes nothing until the sequence outgrows it, and some are wider than the context.
        keys = min(model.context, CACHED + (window if window and window < model.context else 0))
        kind = "sliding" if window else ""
        dense(write, kind, model.context, keys, sizes, options)
        write.add(
            "attention",
            kind,
            "decode",
            {"batch": 1, **sizes, "seq_q": 1, "seq_k": keys},
            params={"causal": True, **options},
            cut="seq_k",
        )
        for cache in caches:
            paged_prefill(write, kind, keys, sizes, options | cache)
            _paged_decode(write, kind, model.context, keys, sizes, options | cache)
    if attention.bidirectional:
        prompt = min(CACHED, model.context)
        plan.add("attention", "bidirectional_prefill", {"batch": 1, **sizes, "seq_q": prompt}, params=scores)
    for cache in caches:
        write.by_token(
            "kv_cache_write", "", {"kv_heads": kv_heads, "head_dim": attention.head_dim}, params=cache
        )


def dense(write: Writer, kind: str, context: int, keys: int, sizes: Sizes, options: dict[str, Any]) -> None:
    """Prompts whose keys lie in one piece."""
    params, prompt = {"causal": True, **options}, min(CACHED, context)
    one = {"batch": 1, **sizes}
    write.add("attention", kind, "prefill", {**one, "seq_q": prompt}, params=params, cut="seq_q")
    chunk = {**one, "seq_q": write.prompt, "seq_k": keys}
    # Training has no chunks, but of the standard cases only this one outgrows a wide window.
    forward = {} if keys > CACHED else {"backward": False}
    write.add("attention", kind, "chunked_prefill", chunk, params=params, cut="seq_k", **forward)
    packed = {"sequences": 3, **sizes, "seq_q": prompt}
    write.add("attention_varlen", kind, "prefill", packed, params=params, cut="seq_q")
    long = {**one, "seq_q": min(LONG_PROMPT, context)}
    write.add("attention", kind, "long_prefill", long, params=params, level="full")
    whole = {**chunk, "seq_q": min(write.prompt, _MOST_SCORES // context or 1), "seq_k": context}
    write.add("attention", kind, "whole_context_prefill", whole, params=params, level="full", backward=False)


def paged_prefill(write: Writer, kind: str, keys: int, sizes: Sizes, options: dict[str, Any]) -> None:
    batch = {"sequences": 3, **sizes, "seq_q": write.prompt, "context": keys - write.prompt, "block": _PAGES}
    write.add("paged_prefill", kind, "prefill", batch, params=options, cut="context")


def _paged_decode(
    write: Writer, kind: str, context: int, keys: int, sizes: Sizes, options: dict[str, Any]
) -> None:
    batch = {"batch": 2 if kind else SEQUENCES, **sizes, "seq": keys, "block": _PAGES}
    write.add("paged_attention", kind, "decode", batch, params=options, cut="seq")
    whole = {**batch, "batch": 1, "seq": context}
    write.add("paged_attention", kind, "whole_context_decode", whole, params=options, level="full")


def _projections(write: Writer, hidden: int, attention: Attention, queries: int, keys: int) -> None:
    with_gate = 2 * queries if attention.output_gate else queries
    # Serving engines join the three matrices that a checkpoint holds apart.
    widths = [*([] if attention.fused_only else [with_gate, keys]), with_gate + 2 * keys]
    for width in widths:
        write.projection("attention", "qkv", hidden, width, attention.qkv_bias)
    write.projection("attention", "out", queries, hidden, attention.out_bias)
    if attention.output_gate:
        write.sigmoid_gate("output_gate", queries)


def _norms_and_rotation(write: Writer, model: Decoder, attention: Attention, sizes: Sizes) -> None:
    heads, norm, rotary = [sizes["heads"], sizes["kv_heads"]], model.norm, model.rotary
    if attention.qk_norm:
        write.by_head(
            "rms_norm", "qk", heads, attention.head_dim, eps=norm.eps, weight_offset=norm.weight_offset
        )
    if rotary is None:
        return
    positions.rotation(write, "", heads, attention.head_dim, rotary)
    positions.tables(write, "context", rotary)
    if attention.qk_norm and not (attention.norm_after_rope or norm.weight_offset):
        params = {"eps": norm.eps, "interleaved": rotary.interleaved}
        write.by_token("qk_norm_rope", "", {**sizes, "rotary_dim": rotary.dim}, params=params)
