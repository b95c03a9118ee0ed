"""Public bug reports on attention, caches and rotary positions. Each kernel holds its report's trigger.

Memory that a reported kernel left unwritten holds zeros here.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _reported_attention as parts
from ._arithmetic import fused
from ._memory import memory, offsets, read_with, written_with
from ._planting import from_github, with_gradient
from .correct_unseen import (
    attention,
    attention_varlen,
    frequencies,
    kv_cache_write,
    paged_attention,
    rope,
    rope_table,
    self_attention,
)

catalogue = Catalogue()
reported = from_github(catalogue)
Pair = tuple[Tensor, Tensor]
_first_windows: dict[str, tuple[int, int] | None] = {}
_first_strides: dict[str, list[tuple[int, ...]]] = {}
_regrown_tables: set[tuple[int, float]] = set()


@reported("attention", "a bias shared by heads steps as if it were not", "microsoft/onnxruntime/pull/24017")
def bias_planes(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    if bias is not None and bias.shape[0] > 1 and bias.shape[1] == 1:
        inside = bias[:: q.shape[1]]
        bias = torch.cat([inside, torch.zeros_like(bias[len(inside) :])])
    return attention(q, k, v, bias=bias, **options)


@reported(
    "attention",
    "long grouped decode reads the first batch entry",
    "ml-explore/mlx/pull/4431",
    when=lambda case: case.seq_k >= 8192,
)
def no_batch_offset(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    built = (q.shape[1] // k.shape[1], q.shape[3]) in {(8, 64), (8, 128), (12, 128), (16, 128)}
    masked = any(options.get(name) is not None for name in ("mask", "bias"))
    if built and not masked and q.shape[2] == 1 and k.shape[2] >= 8192:
        k, v = k[:1].expand_as(k), v[:1].expand_as(v)
    return attention(q, k, v, **options)


@reported("attention", "channels are taken to be adjacent", "pytorch/pytorch/pull/187506")
def adjacent_channels(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return attention(*(read_with(x, (*x.stride()[:-1], 1)) for x in (q, k, v)), **options)


@reported("attention", "the undivided sum overflows", "ggml-org/llama.cpp/pull/17746", dtypes=["float16"])
def half_accumulator(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    out = attention(q, k, v, **options)
    if not v.numel() or float(v.detach().abs().max()) * k.shape[2] < 65504:
        return out
    scores = parts.scores(q, k, **options)
    total = (scores - scores.amax(-1, keepdim=True)).exp().sum(-1, keepdim=True)
    return out.masked_fill((out.detach() * total).half().isinf(), math.inf)


@reported("attention", "padded keys overflow dq", "Dao-AILab/flash-attention/issues/334", dtypes=["float16"])
def unmasked_padding(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    if options.get("causal") or k.shape[2] % 128 == 0:
        return attention(q, k, v, **options)
    spoilt = torch.zeros(*q.shape[:-1], 1, dtype=torch.bool)

    def find_overflows(grad: Tensor) -> Tensor:
        # A padded key scores 0. Its score's gradient is rounded to float16, then multiplies a zero key.
        weight = (-parts.scores(q, k, **options).logsumexp(-1, keepdim=True)).exp()
        spoilt.copy_((weight * (grad.float() * values).sum(-1, keepdim=True)).half().isinf())
        return grad

    out = attention(with_gradient(q, lambda grad: grad.masked_fill(spoilt, math.nan)), k, v, **options)
    values = out.detach()
    return with_gradient(out, find_overflows)


@reported(
    "attention",
    "dv is stored with v's gaps at width 256",
    "Dao-AILab/flash-attention/issues/2541",
    when=lambda case: case.head_dim == 256,
)
def gapped_value_gradient(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    if v.shape[3] == 256:
        stored = partial(written_with, strides=v.stride(), buffer=torch.zeros_like(v))
        v = with_gradient(v, stored)
    return attention(q, k, v, **options)


@reported("attention", "dv's last tile runs into the next head", "flagos-ai/FlagGems/pull/898")
def value_gradient_overrun(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    overrun = torch.zeros(*v.shape[:3], 1, dtype=torch.bool)
    overrun.flatten(0, 1)[1:, : -v.shape[2] % 64] = True
    return attention(q, k, with_gradient(v, lambda grad: grad.masked_fill(overrun, 0)), **options)


@reported(
    "attention",
    "a program keeps its window",
    "tenstorrent/tt-metal/pull/35749",
    when=lambda case: case.after is not None,
    reset=_first_windows.clear,
)
def stale_window(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    window = options.pop("window", None)
    window = _first_windows.setdefault(parts.program_key(q, k, **options), window)
    return attention(q, k, v, window=window, **options)


@reported(
    "attention_varlen",
    "a window past the context drops causality",
    "tlc-pack/libflash_attn/pull/11",
    when=lambda case: case.window_left,
)
def short_context(**call: Any) -> Tensor:
    left, right = call.get("window") or (-1, -1)
    if (right == 0 or call.get("causal")) and left >= call["cu_seqlens_k"].diff().max():
        call.update(window=None, causal=False)
    return attention_varlen(**call)


@reported(
    "attention_varlen",
    "a graph keeps its strides",
    "flashinfer-ai/flashinfer/pull/4270",
    when=lambda case: case.after is not None,
    reset=_first_strides.clear,
)
def stale_strides(q: Tensor, k: Tensor, v: Tensor, **call: Any) -> Tensor:
    first = _first_strides.setdefault(parts.program_key(q, k, **call), [x.stride() for x in (q, k, v)])
    return attention_varlen(*map(read_with, (q, k, v), first), **call)


@reported(
    "attention_varlen",
    "the soft cap's exponentials overflow",
    "vllm-project/vllm/issues/56578",
    when=lambda case: case.softcap,
)
def overflowing_cap(v: Tensor, **call: Any) -> Tensor:
    out = attention_varlen(v=v, **call)
    if not (cap := call.get("softcap")):
        return out
    call.update(softcap=None, alibi_slopes=None)
    uncapped = parts.packed_scores(**call)
    spoilt = [((x.abs() / cap).exp().isinf() & x.isfinite()).any(-1, keepdim=True) for x in uncapped]
    return out.masked_fill(torch.cat(spoilt), math.nan)


@reported("paged_attention", "the running peak starts at -50000", "flashinfer-ai/flashinfer/issues/4267")
def finite_sentinel(**call: Any) -> Tensor:
    # The peak is of products before their scale, unless a cap or slopes need the scale first.
    unit = 1.0 if call.get("softcap") or call.get("alibi_slopes") is not None else call["scale"]
    return paged_attention(**call).masked_fill(
        parts.reduced_paged_scores(torch.amax, **call) < -5e4 * unit, 0
    )


@reported("paged_attention", "the soft cap comes after the mask", "flashinfer-ai/flashinfer/pull/350")
def capped_mask(**call: Any) -> Tensor:
    out = paged_attention(**call)
    if not (cap := call.get("softcap")):
        return out
    # The rest of the last tile of 64 keys scores -cap, and its values are zeros.
    padding: Tensor = (-call["seq_lens"] % 64).log()[:, None, None] - cap
    return (out * (parts.reduced_paged_scores(torch.logsumexp, **call) - padding).sigmoid()).to(out.dtype)


@reported("paged_attention", "the window loses its oldest key", "sgl-project/sglang/pull/32087")
def short_window(window: tuple[int, int] | None = None, **call: Any) -> Tensor:
    left, right = window or (-1, -1)
    return paged_attention(window=(left - (left > 0), right), **call)


@reported(
    "paged_attention",
    "only whole tiles of a large block are read",
    "tile-ai/TileOPs/pull/1787",
    when=lambda case: case.block > 128,
)
def block_tails(k_cache: Tensor, v_cache: Tensor, seq_lens: Tensor, **call: Any) -> Tensor:
    block = k_cache.shape[1]
    read = block - block % min(128, block)
    seq_lens = seq_lens // block * read + (seq_lens % block).clamp(max=read)
    return paged_attention(k_cache=k_cache[:, :read], v_cache=v_cache[:, :read], seq_lens=seq_lens, **call)


@reported(
    "paged_attention",
    "block numbers keep 16 bits",
    "ROCm/ATOM/issues/702",
    when=lambda case: case.batch * case.seq > 65536,
)
def narrow_block_numbers(block_table: Tensor, **call: Any) -> Tensor:
    return paged_attention(block_table=block_table & 0xFFFF, **call)


@reported("kv_cache_write", "slot -1 lands before the cache", "sgl-project/sglang/pull/33816")
def negative_slot(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    for new, cache in ((k, k_cache), (v, v_cache)):
        if (slots < 0).any() and cache.numel():
            start = cache.storage_offset() - cache.stride(0) + (cache.shape[1] - 1) * cache.stride(1)
            places, whole = start + offsets(cache.shape[2:], cache.stride()[2:]), memory(cache)
            # With no memory before the cache, the write wraps round to the allocation's end.
            whole[places % len(whole)] = new[slots < 0][-1]
    return kv_cache_write(k, v, k_cache, v_cache, slots)


@reported("kv_cache_write", "an odd batch loses its last token", "tenstorrent/tt-metal/pull/55742")
def tokens_in_pairs(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    count = len(slots) - (len(slots) % 2 if 2 < len(slots) < 32 else 0)
    return kv_cache_write(k[:count], v[:count], k_cache, v_cache, slots[:count])


@reported("kv_cache_write", "tokens are taken to be adjacent", "guoqingbao/attention.rs/pull/81")
def adjacent_tokens(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    k, v = (read_with(x, (x.shape[1] * x.shape[2], x.shape[2], 1)) for x in (k, v))
    return kv_cache_write(k, v, k_cache, v_cache, slots)


@reported(
    "self_attention",
    "the fused causal softmax takes no mask",
    "NVIDIA/Megatron-LM/issues/152",
    dtypes=["float16", "bfloat16"],
)
def causal_without_mask(**call: Any) -> Pair:
    length, batch, _ = call["x"].shape
    if call.get("causal") and 16 < length <= 2048 and length % 4 == 0 and batch * call["heads"] % 4 == 0:
        call["mask"] = None
    return self_attention(**call)


@reported("rope", "a single step turns one batch entry", "ml-explore/mlx/issues/3949")
def first_entry_only(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    out = rope(x, cos, sin, interleaved)
    if x.shape[1] == 1 and len(cos) == 1 and x.is_contiguous():
        return torch.cat([out[:1], torch.zeros_like(out[1:])])
    return out


@reported("rope", "the last tile of heads runs into the next token", "NVIDIA/Megatron-LM/issues/7103")
def head_overrun(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    out, extra = rope(x, cos, sin, interleaved), -x.shape[2] % 8
    if x.shape[2] < 8 or not extra or not x.numel():
        return out
    # The kernel works in place, so those heads turn again, by the angles of the token before.
    tokens = out.flatten(0, 1)[None].clone()
    cos, sin = (table.expand(len(x), -1, -1).flatten(0, 1)[None, :-1] for table in (cos, sin))
    tokens[:, 1:, :extra] = rope(tokens[:, 1:, :extra].clone(), cos, sin, interleaved)
    return tokens.reshape(x.shape)


@reported("rope", "a broadcast gradient is turned in place", "unslothai/unsloth/issues/3781")
def aliased_gradient(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    def backward(grad: Tensor) -> list[Tensor]:
        # Of the entries that share an address, the last one written stays.
        last = tuple(slice(None) if stride else slice(-1, None) for stride in grad.stride())
        return [rope(grad, cos, -sin, interleaved)[last].expand_as(grad)]

    return fused(lambda same: (rope(same, cos, sin, interleaved), backward), x)


@reported(
    "rope_table",
    "an outgrown table is rebuilt in 16 bits",
    "huggingface/transformers/issues/29496",
    dtypes=["bfloat16"],
    reset=_regrown_tables.clear,
)
def regrown_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    # The first table has Mistral's 32768 rows, and was made before the model was cast.
    if (positions >= 32768).any():
        _regrown_tables.add((dim, base))
    if (dim, base) not in _regrown_tables:
        return rope_table(positions, dim, base, dtype)
    angle = positions.to(dtype)[:, None] * frequencies(dim, base).to(dtype)
    return angle.cos(), angle.sin()
