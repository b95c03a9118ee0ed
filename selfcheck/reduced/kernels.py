"""Products in a device's reduced modes."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .._shared.planting import without_low_bits
from .._shared.types import Change, Kernel
from ..quantization.kernels import dequantize

aten = torch.ops.aten
# Each product's factors, by their places among its arguments.
_FACTORS = {
    aten.mm: (0, 1),
    aten.bmm: (0, 1),
    aten.addmm: (1, 2),
    aten.baddbmm: (1, 2),
    aten.convolution: (0, 1),
    aten.convolution_backward: (0, 1, 2),
}
_STEP_TERMS = 32


def cut_to_tf32(x: Tensor) -> Tensor:
    return without_low_bits(x, 13)


def rounded_to_tf32(x: Tensor) -> Tensor:
    return cut_to_tf32((x.view(torch.int32) + (1 << 12)).view(torch.float32))


class _NarrowFactors(TorchDispatchMode):
    def __init__(self, narrow: Change) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._narrow = narrow

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        factors = _FACTORS.get(func.overloadpacket, ())
        narrowed = [
            self._narrow(each) if at in factors and each.dtype == torch.float32 else each
            for at, each in enumerate(args)
        ]
        returned = func(*narrowed, **kwargs or {})
        if func.overloadpacket is aten.convolution_backward:
            # The bias's gradient is a plain sum.
            return *returned[:2], func(*args)[2]
        return returned


def with_narrow_factors(kernel: Kernel, narrow: Change) -> Kernel:
    """`kernel`, with the factors of every float32 product narrowed, forward and backward."""

    class Narrowed(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, arguments: dict[str, Any], names: list[str], *tensors: Tensor) -> Any:
            ctx.leaves = [each.detach().requires_grad_() for each in tensors]
            with torch.enable_grad(), _NarrowFactors(narrow):
                returned = kernel(**arguments | dict(zip(names, ctx.leaves, strict=True)))
            ctx.results = returned if isinstance(returned, tuple) else (returned,)
            results = tuple(each.detach() for each in ctx.results)
            return results if isinstance(returned, tuple) else results[0]

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor) -> Any:
            ends = {y: dy for y, dy in zip(ctx.results, upstream, strict=True) if y.requires_grad}
            with _NarrowFactors(narrow):
                return (
                    None,
                    None,
                    *torch.autograd.grad([*ends], ctx.leaves, [*ends.values()], allow_unused=True),
                )

    @functools.wraps(kernel)
    def narrowed(**arguments: Any) -> Any:
        names = [name for name, each in arguments.items() if isinstance(each, Tensor) and each.requires_grad]
        return Narrowed.apply(arguments, names, *map(arguments.get, names))  # type: ignore[no-untyped-call]

    return narrowed


def fp8_product(x: Tensor, weight: Tensor, run: int | None, bits: int = 13) -> Tensor:
    """x @ weight.T as Hopper's tensor cores add it up. After each `run` terms, the sum moves to float32.

    A step aligns its 32 terms and the running sum to the largest of them, and cuts off all but `bits` bits.
    """
    total = torch.zeros(len(x), len(weight))
    size = run or x.shape[1]
    for left, right in zip(x.float().split(size, 1), weight.float().split(size, 1), strict=True):
        running = torch.zeros(*total.shape, 1)
        for a, b in zip(left.split(_STEP_TERMS, 1), right.split(_STEP_TERMS, 1), strict=True):
            terms = torch.cat([running, a[:, None] * b], 2)
            place = (terms.abs().amax(2, keepdim=True).frexp().exponent - 1.0 - bits).exp2()
            running = without_low_bits((terms / place).trunc().sum(2, keepdim=True) * place, 23 - bits)
        total += running[..., 0]
    return total


def hopper_scaled_linear(
    x: Tensor, weight: Tensor, run: int | None, bits: int = 13, **epilogue: Any
) -> Tensor:
    exact = x.dtype == torch.int8
    return dequantize(
        x.double() @ weight.double().T if exact else fp8_product(x, weight, run, bits), **epilogue
    )
