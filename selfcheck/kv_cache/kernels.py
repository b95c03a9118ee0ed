"""The correct cache write that faults are planted in."""

from torch import Tensor

from .._shared.types import Pair


def kv_cache_write(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Pair:
    tokens = (slots >= 0).nonzero()[:, 0]
    where = (slots[tokens] // k_cache.shape[1], slots[tokens] % k_cache.shape[1])
    return k_cache.index_put_(where, k[tokens]), v_cache.index_put_(where, v[tokens])


CORRECT = {"kv_cache_write": kv_cache_write}
OPERANDS = {"kv_cache_write": "k v slots"}
FORWARD_ONLY: tuple[str, ...] = ("kv_cache_write",)
