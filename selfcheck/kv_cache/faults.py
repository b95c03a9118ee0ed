"""Faults in writing into a paged cache."""

import math
from typing import Any

from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.memory import memory, offsets, read_with
from .._shared.planting import Planter
from .._shared.types import Pair
from .kernels import CORRECT, kv_cache_write

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)

plant.misled(
    "kv_cache_write", "slot -1 is written to slot 0", lambda true: {"slots": true.slots.clamp_min(0)}
)
plant.misled(
    "kv_cache_write",
    "slot -1 wraps round",
    lambda true: {"slots": true.slots % (true.k_cache.shape[0] * true.k_cache.shape[1])},
)
plant.misled(
    "kv_cache_write", "slot 0 is skipped", lambda true: {"slots": true.slots.where(true.slots > 0, -1)}
)
plant.misled(
    "kv_cache_write",
    "the first skipped slot ends the writing",
    lambda true: {"slots": true.slots.where((true.slots < 0).cumsum(0) == 0, -1)},
)
plant.misled(
    "kv_cache_write",
    "slots are held in 16 bits",
    lambda true: {"slots": true.slots.short().long()},
    when=lambda case: case.tokens > 32768,
)


@catalogue.fault("kv_cache_write", "the value cache is addressed with the key cache's strides")
def _shared_strides(k_cache: Tensor, v_cache: Tensor, **others: Any) -> tuple[Tensor, Tensor]:
    kv_cache_write(k_cache=k_cache, v_cache=v_cache.as_strided(k_cache.shape, k_cache.stride()), **others)
    return k_cache, v_cache


@plant.reported("kv_cache_write", "blocks are taken to lie back to back", "ROCm/aiter/pull/3492")
def dense_blocks(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    def packed(cache: Tensor) -> Tensor:
        step = min(cache.stride(0), math.prod(cache.shape[1:]))
        return cache.as_strided(cache.shape, (step, *cache.stride()[1:]))

    kv_cache_write(k, v, packed(k_cache), packed(v_cache), slots)
    return k_cache, v_cache


@plant.reported("kv_cache_write", "slot -1 lands before the cache", "sgl-project/sglang/pull/33816")
def negative_slot(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    for new, cache in ((k, k_cache), (v, v_cache)):
        if (slots < 0).any() and cache.numel():
            start = cache.storage_offset() - cache.stride(0) + (cache.shape[1] - 1) * cache.stride(1)
            places, whole = start + offsets(cache.shape[2:], cache.stride()[2:]), memory(cache)
            # With no memory before the cache, the write wraps round to the allocation's end.
            whole[places % len(whole)] = new[slots < 0][-1]
    return kv_cache_write(k, v, k_cache, v_cache, slots)


@plant.reported("kv_cache_write", "an odd batch loses its last token", "tenstorrent/tt-metal/pull/55742")
def tokens_in_pairs(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    count = len(slots) - (len(slots) % 2 if 2 < len(slots) < 32 else 0)
    return kv_cache_write(k[:count], v[:count], k_cache, v_cache, slots[:count])


@plant.reported("kv_cache_write", "tokens are taken to be adjacent", "guoqingbao/attention.rs/pull/81")
def adjacent_tokens(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    k, v = (read_with(x, (x.shape[1] * x.shape[2], x.shape[2], 1)) for x in (k, v))
    return kv_cache_write(k, v, k_cache, v_cache, slots)
