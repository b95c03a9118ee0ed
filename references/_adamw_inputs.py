"""AdamW's operands. Each tensor mixes the sizes at which one term of the step shows."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Data, Normal, Operand, Stream

# An element's gradients: as the case's values; about as large as eps; zero in this step; zero so far too.
_USUAL, _NEAR_EPS, _IDLE, _UNUSED = range(4)
_HISTORIES = (_USUAL,) * 6 + (_NEAR_EPS,) * 2 + (_IDLE, _UNUSED)
# Its square is still far from float32's underflow.
_LEAST_SIZE = 2.0**-40


def shape(case: CaseSettings) -> tuple[int, ...]:
    if case.rank < 2:
        sizes: tuple[int, ...] = (case.rows * case.columns,) * case.rank
        return sizes
    return (case.rows, *(2, 3)[: case.rank - 2], case.columns)


def _drawn(choices: tuple[float, ...], stream: Stream, sizes: tuple[int, ...]) -> Tensor:
    """One of the choices for each element. Both ends, where kernels slip, get the first."""
    picks = stream.integers(len(choices), sizes)
    picks.view(-1)[:1] = picks.view(-1)[-1:] = 0
    return torch.tensor(choices)[picks]


def operands(case: CaseSettings) -> dict[str, Operand]:
    sizes, near_eps = shape(case), max(case.eps, _LEAST_SIZE)

    def histories() -> Tensor:
        return _drawn(_HISTORIES, case.stream("histories"), sizes)

    def moment_sizes() -> Tensor:
        usual = case.profile.magnitude()
        return torch.tensor([usual, near_eps, usual, 0])[histories().long()] * (not case.fresh)

    def param(values: Tensor, stream: Stream) -> Tensor:
        # The step is lost in the rounding of a large parameter, and the decay in that of a small one.
        step = case.lr or 1.0
        return values * _drawn((step, step, step, 1.0, 1.0, 0.0), stream, sizes)

    def grad(values: Tensor, stream: Stream) -> Tensor:
        history = histories()
        return values.where(history == _USUAL, stream.normal(sizes) * near_eps).where(history < _IDLE, 0)

    def first_moment(values: Tensor, stream: Stream) -> Tensor:
        return values * moment_sizes()

    def second_moment(values: Tensor, stream: Stream) -> Tensor:
        return ((values.abs() + 0.5) * moment_sizes()).square()

    return {
        "param": Normal(sizes, edit=param, expandable=False),
        "grad": Data(sizes, edit=grad),
        "exp_avg": Normal(sizes, edit=first_moment, dtype=torch.float32, expandable=False),
        "exp_avg_sq": Normal(sizes, edit=second_moment, dtype=torch.float32, expandable=False),
    }
