"""Finding the rule for one overload of an ATen op: in the table, or else through torch's decompositions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from kconform.noise.marks import in_float32
from kconform.noise.rules import EXACT, ONE_ROUNDING, RULES, UNMODELLED, Rule


@dataclass(frozen=True)
class Rewrite:
    """The op is only a way to call other ops, and their rules apply."""

    function: Callable[..., Any]


@cache
def treatment(func: Any) -> Rule | Rewrite | None:
    """None for an op that rounds nothing."""
    name = func.overloadpacket.__name__.removesuffix("_")
    if func.is_view or name in EXACT or torch.Tag.inplace_view in func.tags:
        return None
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    # Autograd takes such an op apart before it gets here, but not inside a decomposition.
    if func.namespace != "prim" and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"):
        return Rewrite(partial(func._op_dk, torch.DispatchKey.CompositeImplicitAutograd))
    rule = RULES.get(name)
    if rule is None and torch.Tag.nondeterministic_seeded in func.tags:
        return UNMODELLED
    if rule is not ONE_ROUNDING and (rewrite := _without_mutation(func, name)):
        return rewrite
    return rule or _decomposed(func)


def _without_mutation(func: Any, name: str) -> Rewrite | None:
    """An in-place or out= variant as the plain op and a copy, so that a rule sees the operands intact."""
    outs = [argument.name for argument in func._schema.arguments if argument.is_out]
    plain = getattr(getattr(torch.ops, func.namespace), name, None)
    if plain is None or not (outs or func.overloadpacket.__name__.endswith("_")):
        return None

    def compute_and_copy(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(out) for out in outs] or args[:1]
        values = plain(*args, **kwargs)
        for target, value in zip(targets, values if len(targets) > 1 else [values], strict=True):
            (target if target.shape == value.shape else target.resize_(value.shape)).copy_(value)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return Rewrite(compute_and_copy)


def _decomposed(func: Any) -> Rule:
    # Some releases of torch take a second to import this.
    from torch._decomp import decomposition_table

    if func not in decomposition_table:
        return UNMODELLED

    # One op is one kernel, which keeps its intermediates in float32 and rounds its result once.
    @in_float32()
    def steps(*args: Any, **kwargs: Any) -> Any:
        # The op has run already, and a few update an operand without declaring it.
        copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in args]
        return decomposition_table[func](*copies, **kwargs)

    return Rule(steps=steps)
