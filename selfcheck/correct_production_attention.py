"""Correct attention and rotary kernels that round as production kernels do, written blind to the suite."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from ._arithmetic import Backward, fused
from ._production_attention import (
    FLASH_2,
    FLASH_4,
    flashinfer_splits,
    memory_efficient,
    vllm_partitions,
)
from ._production_functions import fma
from ._production_sums import matrix_unit_linear, split_k_linear
from ._unseen_attention import Core, Scoring, packed

catalogue = Catalogue()
SIXTEEN_BIT = ("float16", "bfloat16")
EVERY_DTYPE = ("float32", *SIXTEEN_BIT)


def register_training(
    name: str, core: Core, linear: Callable[..., Tensor], dtypes: tuple[str, ...] = EVERY_DTYPE
) -> None:
    @catalogue.correct("attention", name, dtypes=dtypes)
    def attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        return core(q, k, v, Scoring(**options))

    @catalogue.correct("attention_varlen", name, dtypes=dtypes)
    def attention_varlen(**arguments: Any) -> Tensor:
        return packed(core, **arguments)

    @catalogue.correct("self_attention", name, dtypes=dtypes)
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
        recompute: bool = False,  # A fused core recomputes its weights either way.
    ) -> tuple[Tensor, Tensor]:
        width, group = out_weight.shape[1] // heads, heads // kv_heads
        projected = linear(x, qkv_weight, qkv_bias).unflatten(-1, (kv_heads, group + 2, width))
        q, k, v = (part.flatten(2, 3).movedim(0, 2) for part in projected.split([group, 1, 1], 3))
        mixed = core(q, k, v, Scoring(width**-0.5, causal=causal, mask=mask))
        return linear(mixed.movedim(2, 0).flatten(2), out_weight), out_bias


register_training("like FlashAttention 2: dK and dV stored per query head", FLASH_2, matrix_unit_linear)
register_training("like FlashAttention 4: lazy rescaling, cubic exp2", FLASH_4, split_k_linear, SIXTEEN_BIT)
register_training("like xformers: dS from stored weights, scaled first", memory_efficient, split_k_linear)


def register_decoding(name: str, core: Core) -> None:
    @catalogue.correct("paged_attention", name)
    def paged_attention(
        q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, **options: Any
    ) -> Tensor:
        if not len(q):
            return torch.zeros_like(q)
        block = k_cache.shape[1]
        # Only live slots and live entries of the table are read: the others may hold anything.
        sequence, position = (torch.arange(int(seq_lens.max())) < seq_lens[:, None]).nonzero().unbind(1)
        slot = block_table[sequence, position // block].long(), position % block
        starts = torch.nn.functional.pad(seq_lens.cumsum(0), (1, 0))
        return packed(core, q, k_cache[slot], v_cache[slot], torch.arange(len(q) + 1), starts, **options)


register_decoding("like vLLM's v2: normalised weights rounded, partitions stored", vllm_partitions)
register_decoding("like FlashInfer: q scaled first, stored splits merged by their logs", flashinfer_splits)


def turn_pairs(
    turn: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor],
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool,
) -> Tensor:
    """`turn(a, cos, b, sin)` is a·cos + b·sin."""
    half = cos.shape[-1]
    shape, axis = ((half, 2), -1) if interleaved else ((2, half), -2)
    a, b = x[..., : 2 * half].unflatten(-1, shape).unbind(axis)
    cos, sin = cos[:, :, None], sin[:, :, None]
    turned = torch.stack([turn(a, cos, -b, sin), turn(b, cos, a, sin)], axis).flatten(-2)
    return torch.cat([turned.to(x.dtype), x[..., 2 * half :]], -1)


@catalogue.correct("rope", "like Megatron's unfused path: tables and products in x's dtype")
def unfused_rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    return turn_pairs(lambda a, c, b, s: a * c + b * s, x, cos.to(x.dtype), sin.to(x.dtype), interleaved)


@catalogue.correct("rope", "fused multiply-add, backward by the opposite angle")
def contracted_rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    turn = partial(turn_pairs, lambda a, c, b, s: fma(a, c, b.float() * s.float()))

    def run(x: Tensor) -> tuple[Tensor, Backward]:
        return turn(x, cos, sin, interleaved), lambda grad: [turn(grad, cos, -sin, interleaved)]

    return fused(run, x)


@catalogue.correct("rope_table", "like ggml: each angle is a multiple of the one before")
def chained_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    factors = np.full((len(positions), dim // 2), base ** (-2 / dim), np.float32)
    factors[:, :1] = positions.float()[:, None].numpy()
    # torch's cumprod would run in float64.
    angle = torch.from_numpy(np.cumprod(factors, 1))
    return angle.cos().to(dtype), angle.sin().to(dtype)


@catalogue.correct("rope_table", "the position divided by a float32 power")
def divided_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    angle = positions.float()[:, None] / base ** (torch.arange(dim // 2, dtype=torch.float32) * 2 / dim)
    return angle.cos().to(dtype), angle.sin().to(dtype)
