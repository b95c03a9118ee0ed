"""Faults in sorting tokens by expert, and in putting them back."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, gradient_of, misreading, with_gradient, with_values, writing
from .._shared.types import Change
from .kernels import CORRECT, Permuted, moe_permute, moe_unpermute, scattered

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _drops(case: Any) -> bool:
    return bool(case.dropped != "none")


def _index(name: str, change: Callable[[Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`change(index, ids)` gives the index that is returned. The rows are right."""

    @catalogue.fault("moe_permute", name, **declared)
    def kernel(x: Tensor, ids: Tensor, experts: int) -> Permuted:
        rows, index, counts = moe_permute(x, ids, experts)
        return rows, change(index, ids), counts


def _counts(name: str, change: Change, **declared: Any) -> None:
    @catalogue.fault("moe_permute", name, **declared)
    def kernel(x: Tensor, ids: Tensor, experts: int) -> Permuted:
        rows, index, counts = moe_permute(x, ids, experts)
        return rows, index, change(counts)


def _one_row_for_each_expert(index: Tensor, ids: Tensor) -> Tensor:
    return index.gather(1, (ids[:, :, None] == ids[:, None]).int().argmax(-1))


_index(
    "the index gives each row's slot, not each slot's row",
    lambda index, ids: index.flatten().argsort().view(ids.shape),
    report=GITHUB + "tile-ai/TileOPs/pull/640",
)
_index("the index is laid out [k,T]", lambda index, ids: index.T.reshape(ids.shape))
_index("a token's rows are listed by expert", lambda index, ids: index.sort().values)
_index("a dropped slot has index 0", lambda index, ids: index.clamp_min(0), when=_drops)
_index("the index has 16 bits", lambda index, ids: index.short(), when=over("tokens", 4096))
_index(
    "a token's copies for one expert share a row",
    _one_row_for_each_expert,
    when=lambda case: case.load == "repeated",
    report=GITHUB + "vllm-project/vllm/pull/39391",
)
_counts("the counts are running sums", lambda counts: counts.cumsum(0))
_counts("the counts are padded to blocks of 16", lambda counts: counts + -counts % 16)
_counts("the counts have 16 bits", lambda counts: counts % 65536, when=over("tokens", 65535))
_counts("the counts are added up in bfloat16", lambda counts: stored(counts, torch.bfloat16).int())
_counts("an idle expert's count is not written", lambda counts: counts.where(counts > 0, counts.roll(1)))
plant.misled(
    "moe_permute",
    "an id of -1 wraps round to the last expert",
    lambda true: {"ids": true.ids % true.experts},
    when=_drops,
    report=GITHUB + "vllm-project/vllm/pull/46408",
)
plant.misled(
    "moe_permute",
    "a token's slots end at the first -1",
    lambda true: {"ids": true.ids.where((true.ids >= 0).cumprod(1).bool(), -1)},
    when=_drops,
)
plant.misled(
    "moe_permute",
    "the sort reads 8 bits of each id",
    lambda true: {"ids": true.ids.fmod(256)},
    when=over("experts", 256),
)
plant.misled(
    "moe_permute",
    "experts past one block of 1024 threads are dropped",
    lambda true: {"ids": true.ids.where(true.ids < 1024, -1)},
    when=over("experts", 1024),
)


@plant.reported(
    "moe_permute", "dropped slots sort first", "NVIDIA/TransformerEngine/issues/2908", when=_drops
)
def dropped_first(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    rows, index, counts = moe_permute(x, ids + 1, experts + 1)
    return rows, index.where(ids >= 0, -1), counts[1:]


@plant.reported("moe_permute", "only the first token is copied", "vllm-project/vllm-xpu-kernels/issues/453")
def first_token_only(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    _, index, counts = moe_permute(x, ids, experts)
    return scattered(x, index.where(torch.arange(len(x))[:, None] == 0, -1)), index, counts


@catalogue.fault("moe_permute", "the rows and the index break ties differently")
def two_sorts(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    rows, _, _ = moe_permute(x, ids, experts, torch.arange(ids.numel()).flip(0))
    return rows, *moe_permute(x, ids, experts)[1:]


@catalogue.fault("moe_permute", "rows are gathered by a one-hot product", when=lambda case: case.nan_padding)
def by_product(x: Tensor, ids: Tensor, experts: int) -> Permuted:
    return moe_permute(x + (0 * x).sum(0), ids, experts)


common.grid_ends("moe_permute", "tokens", 0, 65535)
common.grid_ends("moe_permute", "hidden", 1, 8192)
common.tail_unread("moe_permute", "x", "hidden", 1, 1024)
common.own_path_is_short("moe_permute", "hidden", 7168)
common.operand_through_float16("moe_permute", "x")


plant.misled(
    "moe_unpermute",
    "an index of -1 reads the last row",
    lambda true: {"index": true.index % max(1, len(true.rows))},
    when=_drops,
    backward=False,
    report=GITHUB + "vllm-project/vllm/pull/52380",
)
plant.misled(
    "moe_unpermute",
    "row 0 is taken for a dropped slot",
    lambda true: {"index": true.index.where(true.index > 0, -1)},
)
plant.misled(
    "moe_unpermute",
    "the sum ends at the first -1",
    lambda true: {"index": true.index.where((true.index >= 0).cumprod(1).bool(), -1)},
    when=_drops,
)
plant.misled(
    "moe_unpermute",
    "the sum takes at most 8 slots",
    lambda true: {"index": true.index.where(torch.arange(true.index.shape[1]) < 8, -1)},
    when=over("k", 8),
)
plant.misled(
    "moe_unpermute",
    "the path for k = 1 ignores the weight",
    lambda true: {"weights": with_values(true.weights, torch.ones_like)},
    when=lambda case: case.k == 1,
)
plant.misled(
    "moe_unpermute",
    "a weight is looked up by its row",
    lambda true: {"weights": true.weights.flatten()[true.index]},
)
plant.backward_misled(
    "moe_unpermute",
    "grad rows is not weighted",
    lambda true: {"weights": with_values(true.weights, torch.ones_like)},
)
plant.backward_misled(
    "moe_unpermute",
    "a weight of zero gets no gradient",
    lambda true: {"weights": true.weights.where(true.weights != 0, 0)},
)
catalogue.fault("moe_unpermute", "the weights are cast to bfloat16", dtypes=["float32", "float16"])(
    misreading(moe_unpermute, "weights", lambda weights: stored(weights, torch.bfloat16))
)
catalogue.fault("moe_unpermute", "the result is 2% too large")(writing(moe_unpermute, lambda y: y * 1.02))
catalogue.fault("moe_unpermute", "grad weights is 2% too large")(
    gradient_of(moe_unpermute, "weights", lambda gradient: gradient * 1.02)
)


@plant.reported(
    "moe_unpermute",
    "a dropped slot's row is multiplied by zero",
    "vllm-project/vllm/pull/46408",
    when=_drops,
    backward=False,
)
def times_zero(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    return moe_unpermute(rows, index % max(1, len(rows)), weights.where(index >= 0, 0))


@catalogue.fault("moe_unpermute", "a dropped slot's weight multiplies zeros", when=_drops)
def weight_times_zero(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    return moe_unpermute(rows, index, weights) + (0 * weights).sum(1, keepdim=True).to(rows.dtype)


@catalogue.fault("moe_unpermute", "a token with no slot is left unwritten", when=_drops)
def unwritten_tokens(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    used = (index >= 0).any(1, keepdim=True)
    return with_values(moe_unpermute(rows, index, weights), lambda y: y.where(used, torch.empty_like(y)))


@catalogue.fault("moe_unpermute", "the gradient of a spare row is left unwritten", when=_drops)
def unwritten_spare_rows(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    used = torch.arange(len(rows))[:, None] < (index >= 0).sum()
    return moe_unpermute(with_gradient(rows, lambda x: x.where(used, torch.empty_like(x))), index, weights)


for size, axis, reach in (("tokens", 0, 65535), ("hidden", 1, 8192)):
    common.grid_ends("moe_unpermute", size, axis, reach)
common.tail_unread("moe_unpermute", "rows", "hidden", 1, 1024)
common.gradient_tail_unwritten("moe_unpermute", "rows", "hidden", 1, 256)
common.gradient_tail_unwritten("moe_unpermute", "weights", "tokens", 0, 512)
common.own_path_is_short("moe_unpermute", "hidden", 2880)
common.operand_through_float16("moe_unpermute", "rows")
common.gradient_through_float16("moe_unpermute", "weights")
common.result_through_bfloat16("moe_unpermute")
common.uncleared_gradient("moe_unpermute", "weights")
