"""A layer of latent attention (MLA), with the indexer that some models put before it."""

from __future__ import annotations

from dataclasses import replace

from .._decoder import Decoder, Indexer, LatentAttention, Norm
from .._schemes import ByBlock
from . import attention, positions
from .writer import CACHED, SEQUENCES, Writer

# DeepSeek's code gives the inner norms this eps, whatever the config says.
_INNER_NORM = Norm(1e-6)
_PAGES = [16, 64]


def layer(write: Writer, model: Decoder, latent: LatentAttention) -> None:
    heads = write.plan.share(latent.heads, "attention heads")
    _projections(write, model, latent, heads)
    if model.rotary:
        positions.rotation(write, "", [heads, 1], latent.rope_dim, model.rotary)
        positions.tables(write, "context", model.rotary)
    _prefill(write, model, latent, heads)
    _decode(write, model, latent, heads)
    if latent.indexer:
        _indexer(write, model, latent, latent.indexer)
        _sparse(write, model, latent, heads, latent.indexer.top)
    if model.quantization.fp8_cache:
        write.plan.lacks("a latent cache in fp8")


def _projections(write: Writer, model: Decoder, latent: LatentAttention, heads: int) -> None:
    queries, row = heads * (latent.plain_dim + latent.rope_dim), latent.kv_rank + latent.rope_dim
    # Every rank has the whole of the projections down. Serving engines join the two.
    for width in [latent.q_rank, row, latent.q_rank + row] if latent.q_rank else [row]:
        write.projection("attention", "latent_down", model.hidden, width, latent.bias)
    for rank in filter(None, (latent.q_rank, latent.kv_rank)):
        write.norm("latent", rank, _INNER_NORM)
    write.projection("attention", "q_up", latent.q_rank or model.hidden, queries)
    write.projection("attention", "kv_up", latent.kv_rank, heads * (latent.plain_dim + latent.v_dim))
    write.projection("attention", "out", heads * latent.v_dim, model.hidden, latent.bias)


def _prefill(write: Writer, model: Decoder, latent: LatentAttention, heads: int) -> None:
    """Each head gets its own keys and values, from the latent rows."""
    plan, keys = write.plan, min(CACHED, model.context)
    sizes = {"heads": heads, "head_dim": latent.plain_dim + latent.rope_dim}
    options = {"scale": latent.scale, "v_dim": latent.v_dim}
    attention.dense(write, "", model.context, keys, sizes, options)
    # The cached keys are attended to apart from the new ones, and the two results are merged.
    cached = {"sequences": 3, **sizes, "seq_q": write.prompt, "seq_k": keys}
    params = {**options, "return_lse": True}
    plan.add("attention_varlen", "cached_prefill", cached, params=params, backward=False)
    plan.add("merge_attention", "prefill", {"tokens": write.prompt, "heads": heads, "head_dim": latent.v_dim})
    attention.paged_prefill(write, "", keys, sizes, {"scale": latent.scale})
    plan.note(
        "paged_prefill has each head's own keys, and values of the same width, as without a latent cache."
    )


def _decode(write: Writer, model: Decoder, latent: LatentAttention, heads: int) -> None:
    """The projection up moves to the queries and the results, so that all heads read the latent rows."""
    plan, params = write.plan, {"scale": latent.scale}
    write.by_token("kv_cache_write", "latent", {"kv_heads": 1, "head_dim": latent.kv_rank + latent.rope_dim})
    for name, inner, columns in (
        ("q", latent.plain_dim, latent.kv_rank),
        ("v", latent.kv_rank, latent.v_dim),
    ):
        product = {"batch": heads, "rows": SEQUENCES, "inner": inner, "columns": columns}
        plan.add("batched_matmul", f"absorbed_{name}_decode", product)
    sizes = {"heads": heads, "v_dim": latent.kv_rank, "rope_dim": latent.rope_dim, "block": _PAGES}
    plan.add(
        "mla_decode",
        "decode",
        {"batch": SEQUENCES, "seq": min(CACHED, model.context), **sizes},
        params=params,
    )
    whole = {"batch": 1, "seq": model.context, **sizes}
    plan.add("mla_decode", "whole_context_decode", whole, params=params, level="full")


def _indexer(write: Writer, model: Decoder, latent: LatentAttention, indexer: Indexer) -> None:
    """Every rank has the whole indexer."""
    write.projection(
        "attention", "indexer_q", latent.q_rank or model.hidden, indexer.heads * indexer.head_dim
    )
    write.projection("attention", "indexer_k", model.hidden, indexer.head_dim)
    write.linear("indexer_weights", model.hidden, indexer.heads)
    write.norm("indexer", indexer.head_dim, replace(_INNER_NORM, centred=True))
    if model.rotary:
        rotary = replace(model.rotary, interleaved=indexer.interleaved)
        positions.rotation(write, "indexer", [indexer.heads, 1], indexer.head_dim, rotary)
    in_fp8 = any(isinstance(each, ByBlock) and each.format == "fp8" for each in write.schemes("attention"))
    params = {"float8": [False, True] if in_fp8 else False}
    # Nothing is dropped until the keys outnumber `top`.
    keys = min(model.context, indexer.top + CACHED)
    sizes = {"heads": indexer.heads, "head_dim": indexer.head_dim, "top": indexer.top}
    for phase, (_, seq) in write.phases.items():
        write.add("sparse_indexer", "", phase, {"tokens": seq, "keys": keys, **sizes}, params=params)
    whole = {"tokens": 1, "keys": model.context, **sizes}
    write.plan.add("sparse_indexer", "whole_context_decode", whole, params=params, level="full")


def _sparse(write: Writer, model: Decoder, latent: LatentAttention, heads: int, top: int) -> None:
    sizes = {"kv_rows": min(model.context, top + CACHED), "top": top, "heads": heads}
    sizes |= {"v_dim": latent.kv_rank, "rope_dim": latent.rope_dim}
    write.by_token("sparse_attention", "", sizes, params={"scale": latent.scale})
    if write.plan.train:
        write.plan.lacks("the backward passes of sparse attention and of its indexer")
