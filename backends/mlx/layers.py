"""`mlx.core.fast`, the quantised product and the sampler."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.array_library import visible_keys
from .._shared.vendor_library import require
from .base import FLOATS, backend, run


@backend.kernel("attention", dtypes=FLOATS, calls="mlx.core.fast.scaled_dot_product_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int] | None,
    mask: Tensor | None,
    sinks: Tensor | None = None,
    v_dim: int | None = None,
) -> Tensor:
    import mlx.core as mx

    if window or (causal and mask is not None):
        visible = visible_keys(q.shape[2], k.shape[2], causal, window)
        mask, causal = visible if mask is None else mask & visible, False

    def attend(q: Any, k: Any, v: Any, mask: Any, sinks: Any) -> Any:
        return mx.fast.scaled_dot_product_attention(
            q, k, v, scale=scale, mask="causal" if causal else mask, sinks=sinks
        )

    return run(attend, q, k, v, mask, None if sinks is None else sinks.to(q.dtype))


@backend.kernel("rms_norm", dtypes=FLOATS, calls="mlx.core.fast.rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    import mlx.core as mx

    return run(partial(mx.fast.rms_norm, eps=eps), x, weight)


@backend.kernel("layer_norm", dtypes=FLOATS, calls="mlx.core.fast.layer_norm")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    import mlx.core as mx

    return run(partial(mx.fast.layer_norm, eps=eps), x, weight, bias)


@backend.kernel("softmax", dtypes=FLOATS, calls="mlx.core.softmax")
def softmax(x: Tensor) -> Tensor:
    import mlx.core as mx

    return run(partial(mx.softmax, axis=-1, precise=True), x)


@backend.kernel("linear", dtypes=FLOATS, calls="mlx.core.addmm and matmul")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    import mlx.core as mx

    return run(lambda x, w, bias: x @ w.T if bias is None else mx.addmm(bias, x, w.T), x, weight, bias)


@backend.kernel("weight_only_linear", dtypes=FLOATS, calls="mlx.core.quantized_matmul")
def weight_only_linear(
    x: Tensor, weight: Tensor, scales: Tensor, format: str, group_size: int, zeros: Tensor | None
) -> Tensor:
    import mlx.core as mx

    require(group_size in (32, 64, 128), "groups have 32, 64 or 128 weights")
    bits, offsets = 8 if format == "int8" else 4, None
    if format != "mxfp4":
        with conversion():
            # Its weight is code * scale + offset.
            offsets = -scales * (1 << bits - 1 if zeros is None else zeros)
    mode = "mxfp4" if format == "mxfp4" else "affine"
    words = weight.clone(memory_format=torch.contiguous_format).view(torch.uint32)
    product = partial(mx.quantized_matmul, group_size=group_size, bits=bits, mode=mode)
    return run(product, x, words, scales, offsets)


@backend.kernel("sample", dtypes=FLOATS, calls="mlx.core.random.categorical", composed=True)
def sample(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    import mlx.core as mx

    with conversion():
        scaled = logits.float() / temperature.where(temperature > 0, 1)[:, None]
    drawn = run(partial(mx.random.categorical, key=mx.random.key(seed)), scaled)
    return drawn.long().where(temperature > 0, logits.argmax(1))
