"""Faults of attention over latent rows, and over lists of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Planter, unwritten_from, writing
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, from_scores, in_float32
from .launch import Launch, decode, family, sparse

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _is_deepseek(case: Any) -> bool:
    return (case.v_dim, case.rope_dim) == (512, 64)


def _last_channels(launch: Launch) -> Pair:
    return in_float32(replace(launch, v=launch.k[..., -launch.v.shape[-1] :]))


def _without_channels(start: Callable[[Any], int]) -> Callable[[Any], dict[str, Tensor]]:
    return lambda true: {"q": true.q * (torch.arange(true.q.shape[2]) < start(true))}


for op in ("mla_decode", "sparse_attention"):
    catalogue.fault(op, "the value is a row's last channels")(family(_last_channels)[op])
    plant.misled(
        op, "the scores leave out the channels after the value", _without_channels(lambda x: x.v_dim)
    )
    plant.misled(
        op,
        "a row of 576 channels loses its last",
        _without_channels(lambda true: 575),
        when=_is_deepseek,
        dtypes=HALVES,
    )
    catalogue.fault(
        op,
        "only whole tiles of 16 heads are written",
        when=lambda case: _is_deepseek(case) and case.heads > 16,
        dtypes=HALVES,
    )(writing(CORRECT[op], lambda y: unwritten_from(1, y.shape[1] // 16 * 16, y)))
    common.own_path_is_short(op, "v_dim", 512)

catalogue.fault(
    "sparse_attention",
    "the last of an odd number of heads is not written",
    when=lambda case: case.heads > 16 and case.heads % 2,
    report=GITHUB + "tile-ai/tilelang-ascend/pull/1741",
)(writing(CORRECT["sparse_attention"], lambda y: unwritten_from(1, -1, y)))


def _drifting(launch: Launch) -> Pair:
    key = torch.arange(launch.k.shape[2])
    row = key // launch.k.shape[3] * launch.v.shape[3] + key % launch.k.shape[3]
    return in_float32(replace(launch, v=launch.v[:, :, row]))


catalogue.fault(
    "mla_decode",
    "keys step by their width and values by theirs",
    when=lambda case: _is_deepseek(case) and case.seq > 576,
    dtypes=HALVES,
    report=GITHUB + "ikawrakow/ik_llama.cpp/pull/2031",
)(decode(_drifting))


def _misread(name: str, change: Callable[[Tensor, int], Tensor], report: str = "", **declared: Any) -> None:
    """`change` gets the indices and the number of rows."""
    plant.misled(
        "sparse_attention",
        name,
        lambda true: {"indices": change(true.indices, len(true.kv))},
        report=report and GITHUB + report,
        **declared,
    )


def _column(ids: Tensor) -> Tensor:
    return torch.arange(ids.shape[1])


def _after_a_blank_tile(ids: Tensor, rows: int) -> Tensor:
    blank = F.pad(ids, (0, -ids.shape[1] % 64), value=-1).unflatten(1, (-1, 64)).amax(2) < 0
    started = (~blank).cumsum(1) > 0
    return ids.masked_fill(((blank & started).cumsum(1) > 0)[:, _column(ids) // 64], -1)


_misread("-1 reads row 0", lambda ids, rows: ids.clamp_min(0), "vllm-project/vllm/pull/45324")
_misread("-1 reads the last row", lambda ids, rows: ids % rows)
_misread("row 0 is taken for padding", lambda ids, rows: ids.masked_fill(ids == 0, -1))
_misread("the last row is taken to be out of range", lambda ids, rows: ids.masked_fill(ids == rows - 1, -1))
_misread("a list ends at its first -1", lambda ids, rows: ids.masked_fill((ids < 0).cumsum(1) > 0, -1))
_misread("a list ends at a tile of nothing but -1", _after_a_blank_tile, when=lambda case: case.top > 128)
_misread(
    "places past the number of rows are dropped",
    lambda ids, rows: ids.masked_fill(_column(ids) >= rows, -1),
    when=lambda case: case.top > case.kv_rows,
)
_misread(
    "a causal mask is laid over the lists",
    lambda ids, rows: ids.masked_fill(ids > torch.arange(rows - len(ids), rows)[:, None], -1),
)
_misread(
    "past 512 places, only whole tiles of a list are read",
    lambda ids, rows: ids.masked_fill(_column(ids) >= ids.shape[1] // 64 * 64, -1),
    when=lambda case: case.top > 512,
)
_misread(
    "row numbers keep 16 bits",
    lambda ids, rows: (ids & 0xFFFF).where(ids >= 0, -1),
    when=lambda case: case.kv_rows > 65536,
)
_misread("two tokens share the first one's list", lambda ids, rows: ids[torch.arange(len(ids)) // 2 * 2])


@plant.reported(
    "sparse_attention",
    "-1 gets weight zero instead of being skipped",
    "radixark/miles/pull/2079",
    when=lambda case: case.unused_nan,
)
def _zero_times_junk(**call: Any) -> Tensor:
    padded = (call["indices"] < 0).any(1)[:, None, None]
    y: Tensor = CORRECT["sparse_attention"](**call)
    return y.where(~padded, y + 0 * call["kv"][0, : call["v_dim"]])


def _padding_scores_zero(launch: Launch) -> Pair:
    return from_scores(launch, launch.scores().nan_to_num(neginf=0))


def _tail_scores_zero(launch: Launch) -> Pair:
    y, lse = in_float32(launch)
    return y * (lse - math.log(-launch.k.shape[2] % 64)).sigmoid(), lse


catalogue.fault("sparse_attention", "-1 reads zeros, which score 0")(sparse(_padding_scores_zero))
catalogue.fault(
    "sparse_attention",
    "the rest of the last tile reads zeros, which score 0",
    when=lambda case: case.top > 256 and case.top % 64,
)(sparse(_tail_scores_zero))
