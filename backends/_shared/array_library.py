"""Calling a library that has arrays and derivatives of its own, from torch's tensors and autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Pullback = Callable[[Any], Sequence[Any]]


class ArrayLibrary:
    """A subclass says how values cross over, and how the library differentiates."""

    def array(self, x: Tensor) -> Any:
        raise NotImplementedError

    def tensor(self, array: Any) -> Tensor:
        raise NotImplementedError

    def vjp(self, function: Callable[..., Any], arrays: Sequence[Any]) -> tuple[Any, Pullback]:
        raise NotImplementedError

    def __call__(self, function: Callable[..., Any], *operands: Tensor | None) -> Tensor:
        """`function` takes an array, or None, for each operand, and returns one array."""
        y: Tensor = _Call.apply(self, function, *operands)  # type: ignore[no-untyped-call]
        return y


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, library: ArrayLibrary, function: Callable[..., Any], *operands: Any) -> Tensor:
        arrays = [None if each is None else library.array(each.detach()) for each in operands]
        wanted = [at for at, needed in enumerate(ctx.needs_input_grad[2:]) if needed]
        if not wanted:
            return library.tensor(function(*arrays))

        def of_wanted(*values: Any) -> Any:
            given = dict(enumerate(arrays)) | dict(zip(wanted, values, strict=True))
            return function(*given.values())

        y, pullback = library.vjp(of_wanted, [arrays[at] for at in wanted])

        def gradients(upstream: Tensor) -> list[Tensor | None]:
            found = dict(zip(wanted, map(library.tensor, pullback(library.array(upstream))), strict=True))
            return [found.get(at) for at in range(len(operands))]

        ctx.gradients = gradients
        return library.tensor(y)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.gradients(*upstreams)


def promoted(a: Tensor, b: Tensor, fn: str) -> tuple[Tensor, Tensor]:
    """Each library promotes in its own way, so the operands arrive in the dtype that torch's rules give."""
    dtype = torch.result_type(a, b)
    dtype = torch.float32 if fn == "div" and not dtype.is_floating_point else dtype
    return a.to(dtype), b.to(dtype)


def as_argument(x: Tensor, fn: str) -> Tensor:
    """x in the dtype of the result of that elementwise function or reduction."""
    if x.is_floating_point() or fn in ("abs", "neg", "floor", "round", "amax", "amin", "argmax"):
        return x
    return x.long() if fn in ("sum", "cumsum") else x.float()


def visible_keys(seq_q: int, seq_k: int, causal: bool, window: tuple[int, int] | None) -> Tensor:
    """As a mask [1, 1, queries, keys]."""
    ahead = torch.arange(seq_k) - torch.arange(seq_k - seq_q, seq_k)[:, None]
    left, right = window or (-1, -1)
    hidden = (causal & (ahead > 0)) | ((left != -1) & (ahead < -left)) | ((right != -1) & (ahead > right))
    return ~hidden[None, None]
