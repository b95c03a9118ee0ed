"""How a vendor's function is tied to an op, so that `kconform watch` can judge its calls in a live model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Binding:
    target: str
    op: str
    convert: Callable[..., Any]


declared: list[Binding] = []
listeners: list[Callable[[Binding], None]] = []
"""Each is told of the bindings that are declared while a watch runs."""


def binding(op: str, *targets: str) -> Callable[[Function], Function]:
    """Register a function that takes the arguments of each target, and gives those of `op` as a dict.

    A target is the dotted path of a function or a Triton kernel, or a torch op such as "_C::rms_norm".
    Where the target does not return just what `op` does, yield the dict instead. The `yield` then gives
    what the target returned, and the function returns the op's results. docs/watch.md has examples.
    """
    if not targets or not all(isinstance(each, str) and ("." in each or "::" in each) for each in targets):
        raise ValueError("binding takes an op, and then targets such as 'acme_ops.norm' or 'acme::norm'")

    def register(convert: Function) -> Function:
        for target in targets:
            declared.append(Binding(target, op, convert))
            for listener in listeners:
                listener(declared[-1])
        return convert

    return register
