"""Faults of a causal convolution at the ends of sequences and tiles, forward and backward."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.fused import Backward, fused
from .._shared.memory import as_if_dense
from .._shared.planting import GITHUB, Planter, backward_only, given, then, with_gradient, with_values
from .._shared.types import HALVES, Kernel, Pair
from .kernels import CORRECT, causal_conv1d, in_float32

OP = "causal_conv1d"
FLA = GITHUB + "fla-org/flash-linear-attention/"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP)


def _has_state(case: Any) -> bool:
    return bool(case.initial_state)


def _has_state_gradient(case: Any) -> bool:
    return bool(case.initial_state and case.final_state_grad)


def _with_y_of(wrong: Kernel) -> Kernel:
    return lambda **arguments: (wrong(**arguments)[0], causal_conv1d(**arguments)[1])


def _with_state_of(wrong: Kernel) -> Kernel:
    return lambda **arguments: (causal_conv1d(**arguments)[0], wrong(**arguments)[1])


def _wrong_state(name: str, change: Callable[[Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`change(final_state, lengths)` gives the state that is returned. The lengths are [B,1,1]."""

    @fault(name, **declared)
    def kernel(cu_seqlens: Tensor, **others: Any) -> Pair:
        y, state = causal_conv1d(cu_seqlens=cu_seqlens, **others)
        return y, change(state, cu_seqlens.diff()[:, None, None])


def _misread_state(name: str, change: Callable[[Tensor], Tensor]) -> None:
    plant.misled(OP, name, lambda true: {"initial_state": change(true.initial_state)}, when=_has_state)


def _left_aligned(state: Tensor, lengths: Tensor) -> Tensor:
    columns = state.shape[-1]
    order = (torch.arange(columns) + (columns - lengths).clamp_min(0)) % columns
    return state.gather(2, order.expand_as(state))


def _new_inputs_only(state: Tensor, lengths: Tensor) -> Tensor:
    return state.where(torch.arange(state.shape[-1]) >= state.shape[-1] - lengths, 0)


def _restarting(tile: int) -> Kernel:
    """Each tile of a sequence starts from zeros."""

    def cut(true: Any) -> dict[str, Tensor]:
        bounds = true.cu_seqlens.tolist()
        starts = [start for first, end in pairwise(bounds) for start in range(first, end, tile)]
        return {"cu_seqlens": torch.tensor([*(starts or [0]), len(true.x)])}

    return _with_y_of(given(causal_conv1d, cut))


_as_one_sequence = given(causal_conv1d, lambda true: {"cu_seqlens": true.cu_seqlens[[0, -1]]})
_stateless = given(causal_conv1d, lambda true: {"initial_state": None})


def _ends_reach_back(x: Tensor, weight: Tensor, cu_seqlens: Tensor, **others: Any) -> Pair:
    rows = cu_seqlens[1:, None] + torch.arange(1 - weight.shape[1], 0)
    return x, x[rows.clamp_min(0)].where(rows[..., None] >= 0, 0).mT


def _is_stateless(case: Any) -> bool:
    return bool(not case.initial_state and case.seq and case.sequences > 1)


def _is_stateless_past(tokens: int, case: Any) -> bool:
    return bool(not case.initial_state and case.seq > tokens)


fault("a sequence reads the end of the one before", when=_is_stateless)(_with_y_of(_as_one_sequence))
fault("a short sequence's state takes inputs of the one before", when=_is_stateless)(
    _with_state_of(_ends_reach_back)
)
fault("y ignores the initial state", when=_has_state)(_with_y_of(_stateless))
_misread_state("the initial state is read newest first", lambda state: state.flip(-1))
_misread_state("all sequences start from the first state", lambda state: state[:1].expand_as(state))
_misread_state("the initial state is read channels last", lambda state: state.reshape(state.mT.shape).mT)
_wrong_state("a short sequence's state forgets the initial one", _new_inputs_only, when=_has_state)
_wrong_state("a short sequence's state is padded at its end", _left_aligned)
_wrong_state(
    "an empty sequence's state is zeros", lambda state, lengths: state * (lengths > 0), when=_has_state
)
_wrong_state(
    "an empty sequence's state is not written", lambda state, lengths: state.where(lengths > 0, torch.nan)
)
_wrong_state(
    "a state that spans two tiles of 128 loses its older part",
    lambda state, lengths: _new_inputs_only(state, lengths.where(lengths <= 128, (lengths - 1) % 128 + 1)),
    when=partial(_is_stateless_past, 128),
)
for tile in (64, 2048):
    when = partial(_is_stateless_past, tile)
    fault(f"each tile of {tile} tokens starts from zeros", when=when)(_restarting(tile))
    fault(f"no gradient crosses a tile of {tile} tokens", when=when)(
        backward_only(causal_conv1d, _restarting(tile))
    )

fault("the backward reads across sequences", when=_is_stateless)(
    backward_only(causal_conv1d, _with_y_of(_as_one_sequence))
)
plant.backward_misled(OP, "the backward leaves SiLU out", lambda true: {"silu": False})
plant.backward_misled(
    OP,
    "SiLU's slope is taken without the bias",
    lambda true: {"bias": with_values(true.bias, torch.zeros_like)},
    when=lambda case: case.bias and case.silu,
)
fault(
    "grad weight leaves the initial state out",
    when=lambda case: case.initial_state and not case.silu,
    report=FLA + "pull/568",
)(
    backward_only(
        causal_conv1d,
        _with_y_of(
            given(
                causal_conv1d,
                lambda true: {"initial_state": with_values(true.initial_state, torch.zeros_like)},
            )
        ),
    )
)
_wrong_state(
    "the gradient of the final state is dropped",
    lambda state, lengths: state.detach(),
    when=lambda case: case.final_state_grad,
)
_wrong_state(
    "a short sequence's tokens take the wrong columns of the state's gradient",
    lambda state, lengths: with_gradient(state, lambda grad: _left_aligned(grad.flip(-1), lengths).flip(-1)),
    when=lambda case: case.final_state_grad,
    report=FLA + "issues/1140",
)
fault(
    "no gradient passes from the final state to the initial one",
    when=_has_state_gradient,
    report=FLA + "pull/1141",
)(_with_state_of(given(causal_conv1d, lambda true: {"initial_state": true.initial_state.detach()})))


@fault(
    "grad initial_state takes the upstream gradient to be dense",
    when=lambda case: case.initial_state and "grad" in case.layouts,
    report=FLA + "issues/1138",
)
def _dense_upstream(initial_state: Tensor, **others: Any) -> Pair:
    y, final_state = causal_conv1d(initial_state=initial_state.detach(), **others)
    fixed = {name: each.detach() if isinstance(each, Tensor) else each for name, each in others.items()}
    misread = then(causal_conv1d, lambda y: with_gradient(y, as_if_dense))
    zeros = with_values(misread(initial_state=initial_state, **fixed)[0], torch.zeros_like)
    return y + zeros, final_state


def _narrow_sums(
    windows: Tensor, weight: Tensor, bias: Tensor | None, silu: bool, dtype: torch.dtype
) -> Tensor:
    """Tiles add their share of grad weight to a 16-bit total, as atomic additions would."""

    def run(weight: Tensor) -> tuple[Tensor, Backward]:
        def backward(shares: Tensor) -> list[Tensor]:
            total = torch.zeros(weight.shape)
            for tile in shares.split(max(8, len(shares) // 512)):
                total = stored(total + tile.sum(0), dtype)
            return [total.to(dtype)]

        return weight.float().expand_as(windows), backward

    return in_float32(windows, fused(run, weight), bias, silu, dtype)


fault("grad weight is summed in 16 bits", dtypes=HALVES, when=over("seq", 256))(
    partial(causal_conv1d, apply=_narrow_sums)
)
common.grid_ends(OP, "seq", 0, 65535)
common.gradient_tail_unwritten(OP, "x", "seq", 0, 1024)
common.gradient_tail_unwritten(OP, "weight", "channels", 0, 128)
common.gradient_through_float16(OP, "x")
common.uncleared_gradient(OP, "weight")
