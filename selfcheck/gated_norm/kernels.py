"""The correct gated norm that faults are planted in: fused, in any style of arithmetic."""

from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.fused import Backward, fused
from .._shared.types import Kernel


def gated_rms_norm(
    x: Tensor,
    gate: Tensor,
    weight: Tensor,
    eps: float,
    gate_first: bool,
    group_size: int | None,
    ops: Arithmetic = EXACT,
) -> Tensor:
    size = group_size or len(weight)

    def group_mean(values: Tensor) -> Tensor:
        groups = values.reshape(-1, size)
        return (ops.sum(groups) * (1 / size)).expand_as(groups).reshape(values.shape)

    def run(x: Tensor, gate: Tensor, weight: Tensor) -> tuple[Tensor, Backward]:
        wide, gate = x.float(), gate.float()
        sigmoid = ops.sigmoid(gate)
        before, after = (gate * sigmoid, 1.0) if gate_first else (1.0, gate * sigmoid)
        inverse = ops.rsqrt(group_mean((wide * before).square()) + eps)
        unit = wide * before * inverse

        def backward(dy: Tensor) -> list[Tensor]:
            gated = dy.float() * after
            weighted = gated * weight
            d_inner = inverse * (weighted - unit * group_mean(weighted * unit))
            d_silu = d_inner * wide if gate_first else unit * weight * dy
            d_gate = d_silu * sigmoid * (1 + gate * (1 - sigmoid))
            return [d_inner * before, d_gate, ops.sum((gated * unit).flatten(0, -2), 0)[0]]

        return (unit * weight * after).to(x.dtype), backward

    return fused(run, x, gate, weight)


CORRECT: dict[str, Kernel] = {"gated_rms_norm": gated_rms_norm}
OPERANDS = {"gated_rms_norm": "x gate weight"}
FORWARD_ONLY: tuple[str, ...] = ()
