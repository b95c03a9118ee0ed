"""Correct writes into a paged cache."""

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.types import Pair
from .kernels import kv_cache_write
from .quantizing import quantizing, saturated

catalogue = Catalogue()
catalogue.correct("kv_cache_write", "in place", plain=True)(kv_cache_write)


@catalogue.correct("kv_cache_write", "into new caches, through a spare slot")
def _through_a_spare_slot(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, ...]:
    def write(new: Tensor, cache: Tensor) -> Tensor:
        rows = torch.cat([cache.flatten(0, 1), cache[0, :1]])
        rows[slots] = new
        return rows[:-1].view(cache.shape)

    return write(k, k_cache), write(v, v_cache)


@catalogue.correct("kv_cache_write", "masked scatter in place")
def _masked_scatter(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    live, block = slots >= 0, k_cache.shape[1]
    place = slots[live] // block, slots[live] % block
    k_cache[place], v_cache[place] = k[live], v[live]
    return k_cache, v_cache


catalogue.correct("kv_cache_write", "8-bit caches, by the reciprocal")(
    quantizing(lambda rows, scale: saturated(rows.float() * scale.reciprocal()))
)
catalogue.correct("kv_cache_write", "8-bit caches, the quotient stored first")(
    quantizing(lambda rows, scale: saturated((rows.float() / scale).to(rows.dtype)))
)
