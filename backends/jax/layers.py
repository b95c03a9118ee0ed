"""`jax.nn`, the ragged product and the sampler."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch import Tensor

from kconform import conversion

from .._shared.array_library import visible_keys
from .base import FLOATS, backend, run


@backend.kernel("attention", dtypes=FLOATS, calls="jax.nn.dot_product_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int] | None,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    from jax import nn

    options: dict[str, Any] = {"scale": scale}
    if q.shape[2] == k.shape[2] and -1 not in (window or ()):
        options |= {"is_causal": causal, "local_window_size": window}
    elif causal or window:
        # JAX aligns the first query with the first key.
        visible = visible_keys(q.shape[2], k.shape[2], causal, window).to(q.device)
        mask = visible if mask is None else mask & visible
    operands = (each.transpose(1, 2) for each in (q, k, v))
    return run(partial(nn.dot_product_attention, **options), *operands, bias, mask).transpose(1, 2)


@backend.kernel("softmax", dtypes=FLOATS, calls="jax.nn.softmax")
def softmax(x: Tensor, mask: Tensor | None) -> Tensor:
    from jax import nn

    return run(lambda x, mask: nn.softmax(x, where=mask), x, mask)


@backend.kernel("activation", dtypes=FLOATS, calls="jax.nn.gelu, silu and relu")
def activation(x: Tensor, kind: str) -> Tensor:
    from jax import nn

    return run(partial(nn.gelu, approximate=kind == "gelu_tanh") if "gelu" in kind else getattr(nn, kind), x)


@backend.kernel("linear", dtypes=FLOATS, calls="jax.numpy.matmul")
def linear(x: Tensor, weight: Tensor) -> Tensor:
    return run(lambda x, weight: x @ weight.T, x, weight)


@backend.kernel("grouped_linear", dtypes=FLOATS, calls="jax.lax.ragged_dot")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    from jax import lax

    return run(lax.ragged_dot, x, weight.mT, group_sizes.int())


@backend.kernel("sample", dtypes=FLOATS, calls="jax.random.categorical", composed=True)
def sample(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    from jax import random

    with conversion():
        scaled = logits.float() / temperature.where(temperature > 0, 1)[:, None]
    return run(partial(random.categorical, random.key(seed)), scaled).where(temperature > 0, logits.argmax(1))
