"""Turning a correct kernel into one with a fault."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _attention, _experts, _layers
from ._arithmetic import Arithmetic, fused, in_blocks, stored
from ._attention import Kernel

GITHUB = "https://github.com/"
HALVES = ("float16", "bfloat16")
Change = Callable[[Tensor], Tensor]

_LAYERS = "activation add_rms_norm cross_entropy ffn grouped_linear layer_norm linear rms_norm rope softmax"
CORRECT: dict[str, Kernel] = {
    **_attention.family(_attention.attention),
    "kv_cache_write": _attention.kv_cache_write,
    **{op: getattr(_layers, op) for op in (*_LAYERS.split(), "rope_table")},
    **{op: getattr(_experts, op) for op in ("moe_topk", "quantize", "scaled_linear")},
}


def is_short(case: Any) -> bool:
    """The trigger of a small error that no size makes worse, which loose rules would chase through all."""
    return bool(max(case.shapes.values()) <= 64)


def from_github(catalogue: Catalogue) -> Callable[..., Callable[[Kernel], Any]]:
    """`catalogue.fault`, with the report as a third argument, from its repository's name on."""

    def fault(op: str, name: str, report: str, **declared: Any) -> Callable[[Kernel], Any]:
        return catalogue.fault(op, name, report=GITHUB + report, **declared)

    return fault


def given(kernel: Kernel, change: Callable[[Any], Mapping[str, Any]]) -> Kernel:
    """`kernel` on other arguments. `change` has the true ones as attributes."""
    return lambda **arguments: kernel(**{**arguments, **change(SimpleNamespace(**arguments))})


def misreading(kernel: Kernel, operand: str, change: Change) -> Kernel:
    def changed(true: Any) -> dict[str, Tensor]:
        value = getattr(true, operand)
        return {} if value is None else {operand: with_values(value, change)}

    return given(kernel, changed)


def then(kernel: Kernel, change: Change) -> Kernel:
    """`kernel`, with its first result changed."""

    def changed(**arguments: Any) -> Any:
        results = kernel(**arguments)
        return (change(results[0]), *results[1:]) if isinstance(results, tuple) else change(results)

    return changed


def writing(kernel: Kernel, change: Change) -> Kernel:
    return then(kernel, lambda y: with_values(y, change))


def with_values(x: Tensor, change: Change) -> Tensor:
    """Other values, through which the gradient passes unchanged."""
    return fused(lambda x: (change(x), lambda dx: [dx]), x) if x.requires_grad else change(x)


def with_gradient(x: Tensor, change: Change) -> Tensor:
    return fused(lambda x: (x, lambda dx: [change(dx)]), x) if x is not None and x.requires_grad else x


def gradient_of(kernel: Kernel, operand: str, change: Change) -> Kernel:
    return given(kernel, lambda true: {operand: with_gradient(getattr(true, operand), change)})


def backward_only(right: Kernel, wrong: Kernel) -> Kernel:
    """The values of one kernel with the gradients of the other."""

    def kernel(**arguments: Any) -> Any:
        results = right(**arguments)
        first = (results[0] if isinstance(results, tuple) else results).detach()
        return then(wrong, lambda y: with_values(y, lambda y: first))(**arguments)

    return kernel


def unwritten(x: Tensor, where: Any) -> Tensor:
    """`x` with what fresh memory holds at `where`."""
    x = x.clone()
    x[where] = torch.empty_like(x[where])
    return x


def without_low_bits(x: Tensor, bits: int) -> Tensor:
    """float32 values, cut off toward zero."""
    return (x.float().view(torch.int32) & -(1 << bits)).view(torch.float32)


class NarrowSums(Arithmetic):
    """Running sums are stored in a 16-bit dtype after every few terms."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        x = x.transpose(axis, -1)
        total = x[..., :0].sum(-1, keepdim=True)
        for part in in_blocks(x, _stretch(x)).sum(-1, keepdim=True).unbind(-2):
            total = stored(total + part, self._dtype)
        return total.transpose(axis, -1)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        total = left[..., :0] @ right[..., :0, :]
        for a, b in zip(left.split(_stretch(left), -1), right.split(_stretch(left), -2), strict=True):
            total = stored(total + a @ b, self._dtype)
        return total


def _stretch(x: Tensor) -> int:
    return max(16, x.shape[-1] // 512)
