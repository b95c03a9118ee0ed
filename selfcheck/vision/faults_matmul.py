"""Faults in batched products."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic, stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import (
    Planter,
    backward_only,
    gradient_of,
    is_short,
    misreading,
    unwritten_from,
    writing,
)
from .._shared.types import HALVES
from ..reduced.kernels import cut_to_tf32, with_narrow_factors
from .kernels import CORRECT, batched_matmul

OP = "batched_matmul"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, reported = partial(catalogue.fault, OP), partial(plant.reported, OP)


def has_ranks(a: int, b: int) -> Any:
    return lambda case: (case.a_rank, case.b_rank) == (a, b)


class FirstOfBroadcast(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return x.narrow(axis, 0, 1)


class NarrowPartialSums(Arithmetic):
    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        total = left[..., :0] @ right[..., :0, :]
        for a, b in zip(left.split(16, -1), right.split(16, -2), strict=True):
            total = stored(total + a @ b, self._dtype)
        return total


@fault("sums are held in 16 bits", dtypes=HALVES, when=over("inner", 1000))
def narrow_sums(a: Tensor, b: Tensor) -> Tensor:
    return batched_matmul(a, b, NarrowPartialSums(a.dtype))


@fault("a broadcast batch is walked modulo its count", when=has_ranks(4, 4))
def modulo_batches(a: Tensor, b: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:2], b.shape[:2])
    walked = b.flatten(0, 1)[torch.arange(batch.numel()) % b.shape[:2].numel()]
    return batched_matmul(a, walked.unflatten(0, batch))


@fault(
    "a shorter batch is aligned on the left",
    when=lambda case: has_ranks(3, 4)(case) and case.middle == case.batch,
)
def left_aligned(a: Tensor, b: Tensor) -> Tensor:
    return batched_matmul(a[:, None], b)


@fault(
    "a square b is taken to be transposed", when=lambda case: case.b_rank > 1 and case.inner == case.columns
)
def guessed_axes(a: Tensor, b: Tensor) -> Tensor:
    return batched_matmul(a, b.mT)


@fault("an empty sum leaves the result unwritten", when=lambda case: case.inner == 0)
def empty_sum(a: Tensor, b: Tensor) -> Tensor:
    y: Tensor = writing(batched_matmul, partial(unwritten_from, 0, 0))(a=a, b=b)
    return y


@fault("a vector keeps its axis", when=has_ranks(1, 3), check="signature")
def kept_axis(a: Tensor, b: Tensor) -> Tensor:
    return batched_matmul(a[None], b)


@reported(
    "a batch with stride 0 is folded into the columns",
    "huggingface/candle/issues/3744",
    when=lambda case: has_ranks(3, 3)(case) and case.layouts.get("a") == "expanded" and case.batch > 1,
)
def folded_batch(a: Tensor, b: Tensor) -> Tensor:
    # Modelled: the report's result is right only at its start.
    y: Tensor = writing(batched_matmul, partial(unwritten_from, 0, 1))(a=a, b=b)
    return y


reported(
    "two batch axes are walked with the inner one's stride",
    "gradium-ai/xn/pull/50",
    when=lambda case: case.a_rank == 4 and case.layouts.get("a") == "permuted",
)(misreading(batched_matmul, "a", lambda a: a[:1].expand_as(a)))
reported("only the first matrix is computed", "numpy/numpy-quaddtype/issues/87", when=has_ranks(3, 3))(
    writing(batched_matmul, partial(unwritten_from, 0, 1))
)

fault(
    "a broadcast operand gets only its first matrix's gradient", when=lambda case: case.broadcast_batch == "b"
)(partial(batched_matmul, ops=FirstOfBroadcast()))
fault(
    "the step of a vector b is ignored",
    when=lambda case: case.b_rank == 1 and case.layouts.get("b") == "stepped",
)(misreading(batched_matmul, "b", lambda b: b.as_strided(b.shape, (1,)).clone()))
fault(
    "with one row, the step of a is ignored",
    when=lambda case: case.rows == 1 and case.layouts.get("a") == "stepped",
)(misreading(batched_matmul, "a", lambda a: a.as_strided(a.shape, (*a.stride()[:-1], 1)).clone()))
fault(
    "with both operands transposed, grad b changes sign",
    when=lambda case: case.layouts.get("a") == case.layouts.get("b") == "transposed",
)(gradient_of(batched_matmul, "b", torch.neg))

in_float32 = partial(fault, dtypes=["float32"], when=is_short)
in_tf32 = with_narrow_factors(batched_matmul, cut_to_tf32)
in_float32("products run in TF32")(in_tf32)
in_float32("the backward's products run in TF32")(backward_only(batched_matmul, in_tf32))
in_float32("declares TF32, but its factors are bfloat16", reduced=["tf32"])(
    with_narrow_factors(batched_matmul, partial(stored, dtype=torch.bfloat16))
)
fault("integers pass through float32", dtypes=["int64", "int32"])(batched_matmul)
for name in ("int8", "uint8"):
    fault(f"{name} loses its lowest bit", dtypes=[name])(
        misreading(batched_matmul, "a", lambda x: x >> 1 << 1)
    )
fault("float64 passes through float32", dtypes=["float64"])(batched_matmul)

common.grid_ends(OP, "batch", 0, 65535)
common.grid_ends(OP, "rows", -2, 65535)
common.grid_ends(OP, "columns", -1, 8192)
common.tail_unread(OP, "a", "inner", -1, 4096)
common.gradient_tail_unwritten(OP, "a", "inner", -1, 128)
common.own_path_is_short(OP, "columns", 128)
common.operand_through_float16(OP, "a")
common.uncleared_gradient(OP, "b")
