"""One more correct kernel per single-device op, written from the contracts without sight of the suite."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kconform.selfcheck import Catalogue

from ._unseen_attention import Scoring, flash, packed
from ._unseen_tiles import (
    CrossEntropy,
    Softmax,
    buckets,
    in_row_order,
    normalise,
    padded_rows,
    probabilities,
    product,
)

catalogue = Catalogue()


@catalogue.correct("attention", "key tiles in base 2, recomputed backward")
def attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return flash(q, k, v, Scoring(**options))


@catalogue.correct("attention_varlen", "padded buckets of like lengths")
def attention_varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Tensor:
    return packed(flash, q, k, v, cu_seqlens_q, cu_seqlens_k, **options)


@catalogue.correct("paged_attention", "packs the live slots, then key tiles")
def paged_attention(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, **options: Any
) -> Tensor:
    lengths, block = seq_lens.long(), k_cache.shape[1]
    if not len(lengths):
        return torch.zeros_like(q)
    starts = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    sequence = torch.repeat_interleave(lengths)
    position = torch.arange(len(sequence)) - starts[sequence]
    slot = block_table[sequence, position // block].long(), position % block
    return attention_varlen(q, k_cache[slot], v_cache[slot], torch.arange(len(q) + 1), starts, **options)


@catalogue.correct("kv_cache_write", "masked scatter in place")
def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    live, block = slots >= 0, k_cache.shape[1]
    place = slots[live] // block, slots[live] % block
    k_cache[place], v_cache[place] = k[live], v[live]
    return k_cache, v_cache


@catalogue.correct("linear", "inner tiles, bias in the float32 epilogue")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    total = product(x, weight)
    return (total if bias is None else total + bias.float()).to(x.dtype)


@catalogue.correct("self_attention", "tiled projections around key tiles")
def self_attention(
    x: Tensor,
    qkv_weight: Tensor,
    qkv_bias: Tensor | None,
    out_weight: Tensor,
    out_bias: Tensor,
    heads: int,
    kv_heads: int,
    causal: bool = False,
    mask: Tensor | None = None,
    recompute: bool = False,
) -> tuple[Tensor, Tensor]:
    width, group = out_weight.shape[1] // heads, heads // kv_heads
    projected = linear(x, qkv_weight, qkv_bias).unflatten(-1, (kv_heads, group + 2, width))
    q, k, v = (part.flatten(2, 3).permute(1, 2, 0, 3) for part in projected.split([group, 1, 1], 3))
    core = partial(flash, scoring=Scoring(width**-0.5, causal=causal, mask=mask))
    mixed = checkpoint(core, q, k, v, use_reentrant=False) if recompute else core(q, k, v)
    return linear(mixed.permute(2, 0, 1, 3).flatten(2), out_weight), out_bias


@catalogue.correct("rope", "pairs turned in float32 registers")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    half = cos.shape[-1]
    shape, axis = ((half, 2), -1) if interleaved else ((2, half), -2)
    a, b = x[..., : 2 * half].float().unflatten(-1, shape).unbind(axis)
    cos, sin = cos.float()[:, :, None], sin.float()[:, :, None]
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
    return torch.cat([turned.to(x.dtype), x[..., 2 * half :]], -1)


def frequencies(dim: int, base: float) -> Tensor:
    return torch.exp2(torch.arange(dim // 2, dtype=torch.float32) * (-2 * math.log2(base) / dim))


@catalogue.correct("rope_table", "frequencies from exp2")
def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    angle = positions.float()[:, None] * frequencies(dim, base)
    return angle.cos().to(dtype), angle.sin().to(dtype)


def tanh_argument(x: Tensor) -> Tensor:
    return math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "silu": lambda x: x * torch.sigmoid(x),
    "gelu": lambda x: 0.5 * x * (1 + torch.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * torch.sigmoid(2 * tanh_argument(x)),
}


@catalogue.correct("activation", "rounded before the gate, tanh as a sigmoid")
def activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    if not gated:
        return ACTIVATIONS[kind](x.float()).to(x.dtype)
    first, second = x.chunk(2, -1)
    return activation(first, kind) * second


def feed_forward(
    act: Callable[[Tensor], Tensor],
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
) -> Tensor:
    inner = act(linear(x, up_weight, up_bias).float())
    if gate_weight is not None:
        inner = inner * linear(x, gate_weight, gate_bias).float()
    return linear(inner.to(x.dtype), down_weight, down_bias)


@catalogue.correct("ffn", "tiled products around a fused gate")
def ffn(activation: str, **tensors: Any) -> Tensor:
    return feed_forward(ACTIVATIONS[activation], **tensors)


@catalogue.correct("rms_norm", "tiled squares, rounded before the weight")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return normalise(x, weight, None, eps)


@catalogue.correct("add_rms_norm", "tiled squares of the float32 sum")
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x.float() + residual.float()
    return normalise(total, weight, None, eps), total.to(x.dtype)


@catalogue.correct("layer_norm", "tiled passes with a refined mean")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return normalise(x, weight, bias, eps)


@catalogue.correct("softmax", "online in base 2, backward from the stored result")
def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    visible = x if mask is None else x.masked_fill(~mask, -math.inf)
    y: Tensor = Softmax.apply(visible, scale)  # type: ignore[no-untyped-call]
    return y


@catalogue.correct("cross_entropy", "online in base 2, recomputed backward")
def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    loss: Tensor = CrossEntropy.apply(logits, target, ignore_index, label_smoothing)  # type: ignore[no-untyped-call]
    return loss


def routing_weights(logits: Tensor, ids: Tensor, renormalize: bool) -> Tensor:
    wide = logits.float()
    return probabilities(wide.gather(1, ids)) if renormalize else probabilities(wide).gather(1, ids)


@catalogue.correct("moe_topk", "selects on the logits, ties to the last expert")
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    ids = logits.float().argsort(dim=1, stable=True)[:, -k:]
    return routing_weights(logits, ids, renormalize), ids.int()


@catalogue.correct("grouped_linear", "padded buckets of like sizes")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    sizes = group_sizes.long()
    starts = sizes.cumsum(0) - sizes
    outputs, rows = [], []
    for chosen in buckets(sizes):
        padded, real = padded_rows(starts[chosen], sizes[chosen])
        outputs.append(product(x[padded], weight[chosen])[real].to(x.dtype))
        rows.append(padded[real])
    return in_row_order(outputs, rows)


def encode(x: Tensor, peak: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    limit = 127.0 if to == torch.int8 else 448.0
    scaled = (x.float() * (limit / peak).masked_fill(peak == 0, 0.0)[..., None]).clamp(-limit, limit)
    return (scaled.round() if to == torch.int8 else scaled).to(to), peak * (1 / limit)


@catalogue.correct("quantize", "multiplies by the limit over the peak")
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    return encode(x, x.float().abs().amax(-1), to)


def dequantize(
    total: Tensor, x_scale: Tensor, weight_scale: Tensor, out_dtype: torch.dtype, bias: Tensor | None = None
) -> Tensor:
    scaled = total.float() * weight_scale * x_scale[:, None]
    return (scaled if bias is None else scaled + bias.float()).to(out_dtype)


@catalogue.correct("scaled_linear", "inner tiles, scales in the epilogue")
def scaled_linear(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    # float64 stands for an exact integer accumulator.
    total = product(x, weight, torch.float64 if x.dtype == torch.int8 else torch.float32)
    return dequantize(total, **epilogue)
