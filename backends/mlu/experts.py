"""Routing, and the steps of a mixture of experts.

The vendor has no padding id. Padding goes to one more expert, which stands for those on other devices.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import assume

from .._shared.layouts import dense
from .._shared.vendor_library import require
from .indices import int32, multiples
from .layers import activation_mode
from .library import FLOATS, backend, find, given
from .prepared import maximum, remember_maxima

_OTHER_EXPERTS = "moe_combine_result reads no row beyond the running totals of its own experts"


@backend.kernel("moe_topk", dtypes=FLOATS, calls="moe_softmax_topk")
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    weights, ids = find("moe_softmax_topk")(logits.contiguous(), k, normalize=renormalize)
    return weights, ids


@backend.kernel("moe_route", dtypes=FLOATS, calls="moe_sigmoid_topk or moe_softmax_topk")
def moe_route(
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None,
    groups: int | None,
    top_groups: int | None,
    renormalize: bool,
    factor: float,
) -> tuple[Tensor, Tensor]:
    route = find(f"moe_{score}_topk")
    require(
        score == "sigmoid" or bias is None or groups == top_groups,
        "moe_softmax_topk ranks a group by its best expert, also with a bias",
    )
    options = given(
        num_expert_group=groups,
        topk_group=top_groups,
        route_scale=None if factor == 1 else factor,
        score_bias=dense(bias),
    )
    weights, ids = route(logits.contiguous(), k, normalize=renormalize, **options)
    return weights, ids


@backend.kernel("grouped_linear", dtypes=FLOATS, backward=False, calls="group_gemm")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Any:
    return _group_gemm(x, weight, group_sizes, len(x))


def _group_gemm(rows: Tensor, weight: Tensor, counts: Tensor, most: int, bias: Tensor | None = None) -> Any:
    operands = rows.contiguous(), weight.contiguous(), int32(counts)
    return find("group_gemm")(*operands, None, None, None, None, most, **given(bias=dense(bias)))


def _look_for_padding(ids: Tensor) -> None:
    remember_maxima(spare_experts=[int((ids < 0).any())])


def _sort(ids: Tensor, experts: int) -> Any:
    """Each row's token, each copy's row, and the experts' counts and running totals."""
    spare = maximum("spare_experts", 1)
    return find("moe_gen_idx")(int32(ids.masked_fill(ids < 0, experts)), experts + spare)


@backend.kernel(
    "moe_permute", dtypes=FLOATS, calls="moe_gen_idx and moe_expand_input", prepare=_look_for_padding
)
def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    tokens, index, counts, _ = _sort(ids, experts)
    rows = find("moe_expand_input")(x.contiguous(), tokens)
    return rows, index.view(ids.shape).masked_fill(ids < 0, -1), counts[:experts]


def _combine(
    rows: Tensor, index: Tensor, weights: Tensor, padding: Tensor, totals: Tensor, experts: int
) -> Any:
    # Padding's weights may be NaN, which no router gives.
    shares = weights.masked_fill(padding, 0).contiguous()
    combine = find("moe_combine_result")
    return combine(rows.contiguous(), shares, int32(index).flatten(), None, totals, 0, experts)


def _look_for_dropped_rows(index: Tensor) -> None:
    if (index < 0).any():
        assume(_OTHER_EXPERTS)


@backend.kernel(
    "moe_unpermute", dtypes=FLOATS, backward=False, calls="moe_combine_result", prepare=_look_for_dropped_rows
)
def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Any:
    require(len(rows) == index.numel(), "moe_combine_result takes one row for each weight")
    padding = index < 0
    # One expert has all the rows, and padding lies past them.
    totals = multiples(2, rows, len(rows))
    return _combine(rows, index.masked_fill(padding, len(rows)), weights, padding, totals, 1)


def _look_for_dropped_copies(ids: Tensor) -> None:
    _look_for_padding(ids)
    _look_for_dropped_rows(ids)


@backend.kernel(
    "fused_moe",
    dtypes=FLOATS,
    backward=False,
    calls="moe_gen_idx, moe_expand_input, group_gemm, moe_active and moe_combine_result",
    composed=True,
    prepare=_look_for_dropped_copies,
)
def fused_moe(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    limit: float | None,
) -> Any:
    """The chain of calls that is vllm-mlu's `fused_moe`."""
    experts = len(down_weight)
    mode, options = activation_mode(activation, limit)
    tokens, index, counts, totals = _sort(ids, experts)
    rows = find("moe_expand_input")(x.contiguous(), tokens, totals, 0, experts)
    inner = _group_gemm(rows, gate_up_weight, counts[:experts], len(x))
    inner = find("moe_active")(inner, mode, True, None, dense(gate_up_bias), totals, 0, experts, **options)
    rows = _group_gemm(inner, down_weight, counts[:experts], len(x), down_bias)
    return _combine(rows, index, weights, ids < 0, totals, experts)
