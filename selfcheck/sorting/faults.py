"""Faults in sort and top-k. Most are planted in both."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.memory import read_with
from .._shared.planting import GITHUB, Planter, unwritten_from
from .._shared.types import Change, Pair
from .kernels import CORRECT, FLOATS, INTEGERS, bits, first, radix_keys, sort, topk, worst

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
Sorter = Callable[[Tensor, int, bool], Pair]
"""From x, dim and whether the order descends, to the whole sorted lines."""


def facts(case: Any) -> SimpleNamespace:
    """What triggers ask of a case of either op."""
    sizes = [case.shapes[f"d{axis}"] for axis in range(6)]
    used = max((axis + 1 for axis, size in enumerate(sizes) if size != 1), default=1)
    shape = sizes[: used if case.rank is None else case.rank] or [1]
    dim = case.dim % len(shape)
    return SimpleNamespace(
        rank=len(shape),
        length=shape[dim],
        lines=torch.Size(shape[:dim] + shape[dim + 1 :]).numel(),
        is_last=dim == len(shape) - 1,
        is_middle=0 < dim < len(shape) - 1,
        descending=case.largest if "k" in case.shapes else case.descending,
        layout=case.layouts.get("x"),
        case=case,
    )


def only(trigger: Callable[[Any], object]) -> Callable[[Any], object]:
    return lambda case: trigger(facts(case))


def in_both(name: str, when: Callable[[Any], object] = bool, **declared: Any) -> Callable[[Sorter], Sorter]:
    def register(sorter: Sorter) -> Sorter:
        fault: Callable[..., Any] = partial(catalogue.fault, when=only(when), **declared)
        fault("sort", name)(lambda x, dim, descending, stable: sorter(x, dim, descending))
        fault("topk", name)(lambda x, k, dim, largest: first(sorter(x, dim, largest), k, dim))
        return sorter

    return register


def keyed(key: Change) -> Sorter:
    return lambda x, dim, descending: sort(x, dim, descending, True, key)


def with_indices(change: Change) -> Sorter:
    def sorter(x: Tensor, dim: int, descending: bool) -> Pair:
        values, indices = sort(x, dim, descending, True)
        return values, change(indices)

    return sorter


def negating(x: Tensor, dim: int, descending: bool) -> Pair:
    return sort(x, dim, False, True, torch.neg if descending else Tensor.contiguous)


def padded_with(filler: Callable[[torch.dtype, bool], float], in_front: bool = False) -> Sorter:
    """Lines are filled up to a power of two. `in_front` lets the filling win its ties."""

    def sorter(x: Tensor, dim: int, descending: bool) -> Pair:
        lines = torch.atleast_1d(x).movedim(dim, -1)
        length = lines.shape[-1]
        spare = (1 << max(length - 1, 0).bit_length()) - length
        filling = lines.new_full((*lines.shape[:-1], spare), filler(x.dtype, descending))
        whole = torch.cat([filling, lines] if in_front else [lines, filling], -1)
        values, indices = first(sort(whole, -1, descending, True), length, -1)
        indices = (indices + length) % whole.shape[-1] if in_front else indices
        return values.movedim(-1, dim).reshape(x.shape), indices.movedim(-1, dim).reshape(x.shape)

    return sorter


def without_last_key(x: Tensor, dim: int, descending: bool) -> Pair:
    x = x.clone()
    x.select(dim, -1).fill_(worst(x.dtype, descending))
    return sort(x, dim, descending, True)


def as_if_dense(x: Tensor, dim: int, descending: bool) -> Pair:
    return sort(read_with(x, torch.empty(x.shape, device="meta").stride()), dim, descending, True)


def lines_from(start: int) -> Sorter:
    def sorter(x: Tensor, dim: int, descending: bool) -> Pair:
        values, indices = (each.movedim(dim, -1).contiguous() for each in sort(x, dim, descending, True))
        values.view(-1, x.shape[dim])[start:] = 0
        return values.movedim(-1, dim), indices.movedim(-1, dim)

    return sorter


# Keys.
in_both("keys are compared in float32", dtypes=["float64", "int64", "int32"])(keyed(Tensor.float))
in_both("keys are compared in float64", dtypes=["int64"])(keyed(Tensor.double))
in_both("keys are compared in int32", dtypes=["int64"])(keyed(Tensor.int))
in_both("keys are compared in float16", dtypes=["float32", "bfloat16"])(keyed(Tensor.half))
in_both("keys are compared in bfloat16", dtypes=["float32", "float16"])(keyed(Tensor.bfloat16))
in_both("bytes are compared with the other sign", dtypes=["int8", "uint8"])(
    keyed(lambda x: x.view(torch.uint8 if x.dtype == torch.int8 else torch.int8))
)
in_both("the bits of negative keys are not flipped", dtypes=FLOATS)(keyed(bits))
in_both("on long lines, the last radix pass is left out", lambda it: it.length > 4096)(
    keyed(lambda x: radix_keys(x) >> 2)
)
in_both("on long lines, integers pass through float32", lambda it: it.length > 4096, dtypes=INTEGERS[:2])(
    keyed(Tensor.float)
)
in_both("keys under 1e-6 tie")(keyed(lambda x: x * (x.abs() > 1e-6)))
in_both("infinities tie with the largest number")(keyed(torch.nan_to_num))
in_both("to descend, keys are negated", dtypes=INTEGERS)(negating)

# Lines that do not fill a block.
in_both("lines are filled up with zeros")(padded_with(lambda dtype, descending: 0))
in_both("lines are filled up with a finite number")(
    padded_with(lambda dtype, descending: torch.finfo(dtype).max * (-1 if descending else 1))
)
in_both("lines are filled up for the other direction", lambda it: it.descending)(
    padded_with(lambda dtype, descending: worst(dtype, False))
)
in_both(
    "the filling ties with real keys, and its indices get out",
    dtypes=(*FLOATS, *INTEGERS),
    report=GITHUB + "NVIDIA/cudnn-frontend/pull/410",
)(padded_with(worst, in_front=True))
for limit in (32, 1024, 4096, 65536, 131072):
    for direction in (True, False) if limit < 131072 else (True,):
        in_both(
            f"past {limit} keys, {'descending' if direction else 'ascending'}, an odd last key is lost",
            lambda it, n=limit, way=direction: it.length > n and it.length % 2 and it.descending == way,  # type: ignore[misc]
        )(without_last_key)

# Indices.
in_both("indices have 16 bits", lambda it: it.length > 65536)(with_indices(lambda ids: ids % 65536))
in_both("indices pass through float16", lambda it: it.length > 2048)(
    with_indices(lambda ids: ids.half().long())
)
in_both("indices count from their block's start", lambda it: it.length > 2048)(
    with_indices(lambda ids: ids % 2048)
)
in_both("long columns have 15-bit indices", lambda it: it.length > 32768 and not it.is_last)(
    with_indices(lambda ids: ids % 32768)
)

# Shapes and views.
in_both("the grid ends at 65535 lines", lambda it: it.lines > 65535)(lines_from(65535))
in_both("past one block, only the first line is sorted", lambda it: it.length > 2048 and it.is_middle)(
    lines_from(1)
)
in_both("past rank 4, the first axes are left out", lambda it: it.rank > 4)(lines_from(24))
in_both(
    "a dense view with swapped batch axes is read in order",
    lambda it: it.layout == "permuted" and it.is_last,
    report=GITHUB + "ml-explore/mlx/pull/4137",
)(as_if_dense)
in_both("past one block, strides are ignored", lambda it: it.layout and it.length > 2048)(as_if_dense)
in_both("a column of a slice is read as dense", lambda it: it.layout == "padded" and not it.is_last)(
    as_if_dense
)
in_both("a single line is read as dense", lambda it: it.layout and it.lines == 1)(as_if_dense)


@in_both("along other dims, the direction is lost", lambda it: not it.is_last and it.length > 128)
def _always_ascending(x: Tensor, dim: int, descending: bool) -> Pair:
    return sort(x, dim, False, True)


# Stability.
def reversed_sort(x: Tensor, dim: int, descending: bool, stable: bool) -> Pair:
    values, indices = sort(x, dim, not descending, stable)
    return values.flip(dim), indices.flip(dim)


def unstable(name: str, trigger: Callable[[Any], object], **declared: Any) -> None:
    when = only(lambda it: it.case.stable and trigger(it))
    catalogue.fault("sort", name, when=when, **declared)(reversed_sort)


unstable(
    "to descend, a stable sort is reversed", lambda it: it.descending, dtypes=(*FLOATS, *INTEGERS, "bool")
)
unstable("short lines take an unstable network", lambda it: 1 < it.length <= 32)
unstable(
    "a block's network is not stable",
    lambda it: 32 < it.length <= 128,
    report=GITHUB + "tenstorrent/tt-metal/issues/33492",
)
unstable("descending merges take ties from the right", lambda it: it.length > 2048 and it.descending)
unstable("columns are not sorted stably", lambda it: not it.is_last and it.descending)
catalogue.fault("sort", "a stable sort puts -0 before 0", dtypes=FLOATS)(partial(sort, key=radix_keys))
catalogue.fault("sort", "on long lines, -0 comes before 0", when=only(lambda it: it.length > 4096))(
    partial(sort, key=radix_keys)
)


@catalogue.fault("sort", "the indices are each key's rank")
def _with_ranks(x: Tensor, dim: int, descending: bool, stable: bool) -> Pair:
    values, indices = sort(x, dim, descending, stable)
    return values, indices.argsort(dim)


# Selection.
def _ends_at(most: int, x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    values, indices = topk(x, k, dim, largest)
    return unwritten_from(dim, most, values), indices


plant.reported(
    "topk", "only 16 keys are found", "pytorch/pytorch/issues/78915", when=lambda case: case.k > 16
)(partial(_ends_at, 16))
for most in (256, 1024, 4096):
    catalogue.fault("topk", f"k ends at {most}", when=lambda case, most=most: case.k > most)(  # type: ignore[misc]
        partial(_ends_at, most)
    )
plant.misled(
    "topk", "with k of 1, always the largest", lambda true: {"largest": True}, when=lambda case: case.k == 1
)


@catalogue.fault("topk", "the chosen keys stay in the line's order", when=lambda case: case.k > 32)
def _unsorted(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    indices = topk(x, k, dim, largest)[1].sort(dim).values
    return x.gather(dim, indices), indices


@catalogue.fault("topk", "a key that was taken is only overwritten", when=lambda case: 1 < case.k <= 8)
def _by_repeated_search(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    rest, found = x.clone(), []
    for _ in range(k):
        found.append(rest.max(dim, True) if largest else rest.min(dim, True))
        rest.scatter_(dim, found[-1].indices, worst(x.dtype, largest))
    return torch.cat([each.values for each in found], dim), torch.cat([each.indices for each in found], dim)


@catalogue.fault("topk", "each block of 1024 offers only 32 keys", when=only(lambda it: it.length > 2048))
def _few_of_each_block(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    ranks = [part.argsort(dim, largest).argsort(dim) for part in x.split(1024, dim)]
    return topk(x.where(torch.cat(ranks, dim) < 32, worst(x.dtype, largest)), k, dim, largest)


def _with_stash(room: int, x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    """A radix select that drops the keys of the deciding bucket once its buffer is full."""
    buckets = radix_keys(x.half()) >> 8
    deciding = buckets == topk(buckets, k, dim, largest)[0].narrow(dim, k - 1, 1)
    dropped = deciding & (deciding.cumsum(dim) > room)
    return topk(x.masked_fill(dropped, worst(x.dtype, largest)), k, dim, largest)


for room in (4096, 16384):
    plant.reported(
        "topk",
        f"a bucket holds {room} keys",
        "local-inference-lab/b12x/pull/55",
        when=only(lambda it, room=room: it.length > room),  # type: ignore[misc]
    )(partial(_with_stash, room))


@plant.reported(
    "topk", "past 1024 ties, indices are -1", "sgl-project/sglang/pull/30645", when=lambda case: case.k > 1024
)
def _with_few_ties(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    values, indices = topk(x, k, dim, largest)
    ties = values == values.narrow(dim, k - 1, 1)
    return values, indices.masked_fill(ties.cumsum(dim) > 1024, -1)


for op, option in (("sort", "descending"), ("sort", "dim"), ("topk", "largest")):
    common.stale_options(op, "x", option)
for op in CORRECT:
    common.operand_through_float16(op, "x")
