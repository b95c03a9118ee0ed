"""The bytes that a call must move and the arithmetic that it must do, counted from the op's reference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.checks.copies import Copies
from kconform.checks.fallback import only_moves, tensors_in
from kconform.contract.case import Case
from kconform.contract.layouts import geometry
from kconform.verdict.op_functions import widen
from kconform.verdict.oracle import LocalOracle

# These read only as much of their first operand as they return.
_PICKING = frozenset({"index", "index_select", "gather", "embedding", "take"})


class _Tally(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Only in the oracle: it imports Triton, which in a worker must wait for the backend's environment.
        from torch.utils.flop_counter import flop_registry

        self._formulas = flop_registry
        self.products = self.other_steps = 0
        self.read: Counter[int] = Counter()
        """Elements, by the address of their storage."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        given, made = tensors_in(args, kwargs), tensors_in(result)
        if func.is_view or (made and not any(each.numel() for each in made)):
            return result
        name = func.overloadpacket.__name__.removesuffix("_")
        for place, each in enumerate(given):
            self.read[_address(each)] += (made[0] if name in _PICKING and not place else each).numel()
        if formula := self._formulas.get(func.overloadpacket):
            self.products += formula(*args, **(kwargs or {}), out_val=result)
        elif not only_moves(name) and any(each.is_floating_point() for each in given):
            self.other_steps += max(each.numel() for each in (*given, *made))
        return result


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def count_work(oracle: LocalOracle, case: Case) -> dict[str, dict[str, int]]:
    """The bytes and FLOPs of the forward, and of the backward."""
    op, arguments = oracle.inputs.op, oracle.arguments()
    copies, stated, widened = Copies(case.copies, op.rowwise), op.stated_work(**arguments), widen(arguments)
    with torch.no_grad(), _Tally() as tally:
        for each in tensors_in(op.compute(**widened)):
            # An output that is a view of an operand has taken no step.
            tally.read[_address(each)] += each.numel()
    flops = copies.count * (tally.products or tally.other_steps if stated.flops is None else stated.flops)

    read = gradients = 0
    for name, operand in arguments.items():
        if isinstance(operand, Tensor):
            strides = geometry(operand.shape, case.layouts.get(name, "contiguous")).strides
            distinct = torch.Size(
                size for size, step in zip(operand.shape, strides, strict=True) if step
            ).numel()
            elements = min(distinct, stated.read.get(name, tally.read[_address(widened[name])]))
            read += elements * operand.itemsize * copies.of(name)
            gradients += operand.nbytes * copies.of(name) * (name in oracle.inputs.differentiated)
    signatures = oracle.expectation().signatures
    written = {
        name: stated.written.get(name, torch.Size(each.shape).numel()) * each.dtype.itemsize * copies.count
        for name, each in signatures.items()
    }
    upstream = sum(size for name, size in written.items() if signatures[name].differentiable)
    return {
        "forward": {"bytes": read + sum(written.values()), "flops": flops},
        "backward": {"bytes": read + upstream + gradients, "flops": 2 * flops},
    }
