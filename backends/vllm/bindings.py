"""vLLM's custom ops, for `kconform watch`. Each writes its results into its arguments."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from typing import Any

from torch import Tensor

from kconform import Unsupported, binding

Arguments = dict[str, Any]
_ACTIVATIONS = {
    "silu_and_mul": ("silu", True),
    "gelu_and_mul": ("gelu", True),
    "gelu_tanh_and_mul": ("gelu_tanh", True),
    "gelu_new": ("gelu_tanh", False),
    "gelu_fast": ("gelu_tanh", False),
}


def _op(name: str, library: str = "_C") -> tuple[str, str]:
    """Some layers call the Python wrapper, and some the compiled op."""
    return f"vllm._custom_ops.{name}", f"{library}::{name}"


@binding("rms_norm", *_op("rms_norm"))
def rms_norm(
    out: Tensor, input: Tensor, weight: Tensor, epsilon: float
) -> Generator[Arguments, None, Tensor]:
    yield {"x": input, "weight": weight, "eps": epsilon}
    return out


@binding("add_rms_norm", *_op("fused_add_rms_norm"))
def add_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor, epsilon: float
) -> Generator[Arguments, None, tuple[Tensor, Tensor]]:
    yield {"x": input, "residual": residual, "weight": weight, "eps": epsilon}
    return input, residual


def activation(kind: str, gated: bool, out: Tensor, input: Tensor) -> Generator[Arguments, None, Tensor]:
    yield {"x": input, "kind": kind, "gated": gated}
    return out


for _name, _form in _ACTIVATIONS.items():
    binding("activation", *_op(_name))(partial(activation, *_form))


@binding("rope", *_op("rotary_embedding"))
def rope(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
    *more: object,
    **named: object,
) -> Generator[list[Arguments], None, list[Tensor]]:
    if any((*more, *named.values())):
        raise Unsupported("an offset or an inverse rotation has no op")
    cos, sin = cos_sin_cache[positions.flatten()][None].chunk(2, -1)

    def by_head() -> list[Tensor]:
        return [
            each.reshape(1, positions.numel(), -1, head_size) for each in (query, key) if each is not None
        ]

    yield [{"x": each, "cos": cos, "sin": sin, "interleaved": not is_neox} for each in by_head()]
    return by_head()


@binding("moe_topk", *_op("topk_softmax", "_moe_C"))
def moe_topk(
    topk_weights: Tensor,
    topk_ids: Tensor,
    token_expert_indices: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    *more: object,
    **named: object,
) -> Generator[Arguments, None, tuple[Tensor, Tensor]]:
    if any(each is not None for each in (*more, *named.values())):
        raise Unsupported("moe_topk takes no bias and no padding")
    yield {"logits": gating_output, "k": topk_weights.shape[-1], "renormalize": renormalize}
    return topk_weights, topk_ids
