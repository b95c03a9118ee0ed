"""Correct fusions of the heads' norm with their rotation."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import STYLES, stored
from .._shared.functions import fma
from .._shared.sums import lane_sum
from .._shared.types import Kernel
from ..norms.kernels import tiled_rms_norm
from .kernels import multiply_add, qk_norm_rope, split_heads, turn_pairs

OP = "qk_norm_rope"
catalogue = Catalogue()

for name, ops in STYLES.items():
    catalogue.correct(OP, name)(partial(qk_norm_rope, ops=ops))


def _each_head(
    prepare: Kernel, qkv: Tensor, q_weight: Tensor, k_weight: Tensor, heads: int, kv_heads: int, **rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = split_heads(qkv, heads, kv_heads)
    return prepare(q, q_weight, **rest), prepare(k, k_weight, **rest), v


def _eager(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor, eps: float, interleaved: bool) -> Tensor:
    normed = tiled_rms_norm(x, weight, eps)
    return turn_pairs(multiply_add, normed[None], cos[None], sin[None], interleaved)[0]


def _in_one_warp(
    x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor, eps: float, interleaved: bool
) -> Tensor:
    inverse = (lane_sum(x.float().square(), 32) / x.shape[-1] + eps).rsqrt()
    normed = stored(x * (inverse * weight), x.dtype)
    return turn_pairs(lambda a, c, b, s: fma(a, c, b * s), normed[None], cos[None], sin[None], interleaved)[0]


catalogue.correct(OP, "eager steps", plain=True)(partial(_each_head, _eager))


@catalogue.correct(OP, "like vLLM: a warp for each head, in place", overwrites=["qkv"])
def _in_place(qkv: Tensor, heads: int, kv_heads: int, **rest: Any) -> list[Tensor]:
    results = _each_head(_in_one_warp, qkv, heads=heads, kv_heads=kv_heads, **rest)
    return split_heads(qkv.copy_(torch.cat(results, 1).flatten(1)), heads, kv_heads)
