"""Faults of `attention` and `self_attention` alone. Most are from bug reports."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.memory import offsets, read_with, written_with
from .._shared.planting import Planter, program_key, with_gradient
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, tiled_attention, tiled_self_attention
from .scores import Scoring, key_columns, true_scores
from .tiled import tiled_core

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)
_first_windows: dict[str, tuple[int, int] | None] = {}

plant.misled(
    "attention",
    "the layout is guessed from the sizes",
    lambda true: {"q": true.q.transpose(1, 2)},
    when=lambda case: case.heads == case.seq_q,
)


# Masks, biases and windows.
@plant.reported(
    "attention", "an open right window ends after Sk keys", "Dao-AILab/flash-attention/issues/895"
)
def right_window_capped(q: Tensor, k: Tensor, v: Tensor, window: Any = None, **options: Any) -> Tensor:
    keys = k.shape[2]
    if window is not None and 0 <= window[0] < keys and not 0 <= window[1] < keys:
        window = (window[0], keys)
    return tiled_attention(q, k, v, window=window, **options)


@plant.reported(
    "attention",
    "a program keeps its window",
    "tenstorrent/tt-metal/pull/35749",
    when=lambda case: case.after is not None,
    reset=_first_windows.clear,
)
def stale_window(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    window = options.pop("window", None)
    window = _first_windows.setdefault(program_key(q, k, **options), window)
    return tiled_attention(q, k, v, window=window, **options)


@plant.reported("attention", "a mask's batch axis meets the KV heads", "ml-explore/mlx-lm/pull/1467")
def mask_on_kv_heads(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    """The silent form: the report's broadcast raises unless the two sizes are equal."""
    group = q.shape[1] // k.shape[1]
    if mask is not None and group > 1 and mask.shape[:2] == (k.shape[1], 1):
        mask = mask.transpose(0, 1).repeat_interleave(group, 1)
    return tiled_attention(q, k, v, mask=mask, **options)


@plant.reported(
    "attention", "masked keys outscore visible ones below -10000", "ohdearquant/lattice/issues/361"
)
def finite_mask_value(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    exact = Scoring(**options)
    if exact.mask is None:
        return tiled_core(q, k, v, exact)
    mask = exact.mask
    sees = true_scores(q, k, **options).isfinite().any(-1, keepdim=True)

    class Sentinel(Scoring):
        def scores(self, q: Tensor, k: Tensor, tile: slice) -> tuple[Tensor, Tensor | float]:
            scores, derivative = super().scores(q, k, tile)
            return scores.masked_fill(sees & ~key_columns(mask, tile), -10000.0), derivative

    return tiled_core(q, k, v, Sentinel(**options))


@plant.reported(
    "attention", "a bias shared by heads steps as if it were not", "microsoft/onnxruntime/pull/24017"
)
def bias_planes(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    if bias is not None and bias.shape[0] > 1 and bias.shape[1] == 1:
        inside = bias[:: q.shape[1]]
        bias = torch.cat([inside, torch.zeros_like(bias[len(inside) :])])
    return tiled_attention(q, k, v, bias=bias, **options)


def with_masks(change: Callable[[Tensor], Tensor], options: dict[str, Any]) -> dict[str, Any]:
    return options | {
        name: change(options[name]) for name in ("mask", "bias") if options.get(name) is not None
    }


def overrun(table: Tensor, columns: Tensor) -> Tensor:
    """These columns of each row of a dense table. Beside a row lie its neighbours, and then zeros."""
    places = torch.arange(0, table.numel(), table.shape[-1]).view(*table.shape[:-1], 1) + columns
    return table.flatten()[places % table.numel()].masked_fill((places < 0) | (places >= table.numel()), 0)


@plant.reported(
    "attention",
    "the mask's column is an int16",
    "ml-explore/mlx/issues/3360",
    when=lambda case: case.seq_k > 32768,
    dtypes=HALVES,
)
def short_mask_column(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Any:
    # Up to 8 queries go to another kernel.
    if q.numel() and q.shape[2] > 8 and k.shape[2] > 1 << 15:
        options = with_masks(lambda table: overrun(table, torch.arange(table.shape[3]).short()), options)
    return tiled_attention(q, k, v, **options)


@plant.reported(
    "attention",
    "a lone last query's heads step through mask rows",
    "pytorch/pytorch/issues/191937",
    when=lambda case: case.seq_q % 32 == 1,
)
def heads_as_mask_rows(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Any:
    def misread(table: Tensor) -> Tensor:
        if table.shape[2] == 1 or not table.numel():
            return table
        rows, seen = table.flatten(0, 2), table.expand(-1, q.shape[1], -1, -1).clone()
        places = offsets(seen.shape[:2], (table.shape[1] * table.shape[2], 1)) + q.shape[2] - 1
        seen[:, :, -1] = rows[places % len(rows)]
        return seen

    remapped = q.shape[2] % 32 == 1 and (k.shape[1] == 1 or k.stride(1) == v.stride(1) == 0)
    return tiled_attention(q, k, v, **(with_masks(misread, options) if remapped else options))


# Addresses.
@plant.reported(
    "attention",
    "long grouped decode reads the first batch entry",
    "ml-explore/mlx/pull/4431",
    when=lambda case: case.seq_k >= 8192,
)
def no_batch_offset(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    built = (q.shape[1] // k.shape[1], q.shape[3]) in {(8, 64), (8, 128), (12, 128), (16, 128)}
    masked = any(options.get(name) is not None for name in ("mask", "bias"))
    if built and not masked and q.shape[2] == 1 and k.shape[2] >= 8192:
        k, v = k[:1].expand_as(k), v[:1].expand_as(v)
    return tiled_attention(q, k, v, **options)


@plant.reported("attention", "channels are taken to be adjacent", "pytorch/pytorch/pull/187506")
def adjacent_channels(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return tiled_attention(*(read_with(x, (*x.stride()[:-1], 1)) for x in (q, k, v)), **options)


@plant.reported(
    "attention",
    "dv is stored with v's gaps at width 256",
    "Dao-AILab/flash-attention/issues/2541",
    when=lambda case: case.head_dim == 256,
)
def gapped_value_gradient(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    if v.shape[3] == 256:
        stored = partial(written_with, strides=v.stride(), buffer=torch.zeros_like(v))
        v = with_gradient(v, stored)
    return tiled_attention(q, k, v, **options)


@plant.reported("attention", "dv's last tile runs into the next head", "flagos-ai/FlagGems/pull/898")
def value_gradient_overrun(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    overrun = torch.zeros(*v.shape[:3], 1, dtype=torch.bool)
    overrun.flatten(0, 1)[1:, : -v.shape[2] % 64] = True
    return tiled_attention(q, k, with_gradient(v, lambda grad: grad.masked_fill(overrun, 0)), **options)


# The range of float16.
@plant.reported(
    "attention", "the undivided sum overflows", "ggml-org/llama.cpp/pull/17746", dtypes=["float16"]
)
def half_accumulator(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    out = tiled_attention(q, k, v, **options)
    if not v.numel() or float(v.detach().abs().max()) * k.shape[2] < 65504:
        return out
    scores = true_scores(q, k, **options)
    total = (scores - scores.amax(-1, keepdim=True)).exp().sum(-1, keepdim=True)
    return out.masked_fill((out.detach() * total).half().isinf(), math.inf)


@plant.reported(
    "attention", "padded keys overflow dq", "Dao-AILab/flash-attention/issues/334", dtypes=["float16"]
)
def unmasked_padding(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    if options.get("causal") or k.shape[2] % 128 == 0:
        return tiled_attention(q, k, v, **options)
    spoilt = torch.zeros(*q.shape[:-1], 1, dtype=torch.bool)

    def find_overflows(grad: Tensor) -> Tensor:
        # A padded key scores 0. Its score's gradient is rounded to float16, then multiplies a zero key.
        weight = (-true_scores(q, k, **options).logsumexp(-1, keepdim=True)).exp()
        spoilt.copy_((weight * (grad.float() * values).sum(-1, keepdim=True)).half().isinf())
        return grad

    out = tiled_attention(with_gradient(q, lambda grad: grad.masked_fill(spoilt, math.nan)), k, v, **options)
    values = out.detach()
    return with_gradient(out, find_overflows)


# The layer.
@catalogue.fault("self_attention", "out_bias is added as well as returned")
def _bias_added(**true: Any) -> tuple[Tensor, Tensor]:
    y, bias = CORRECT["self_attention"](**true)
    return y + bias, bias


@plant.reported("self_attention", "recompute loses the mask", "lightly-ai/lightly/pull/2050")
def recompute_unmasked(mask: Tensor | None = None, recompute: bool = False, **rest: Any) -> Any:
    return tiled_self_attention(mask=None if recompute else mask, recompute=recompute, **rest)


@plant.reported(
    "self_attention",
    "the fused causal softmax takes no mask",
    "NVIDIA/Megatron-LM/issues/152",
    dtypes=HALVES,
)
def causal_without_mask(**call: Any) -> Pair:
    length, batch, _ = call["x"].shape
    if call.get("causal") and 16 < length <= 2048 and length % 4 == 0 and batch * call["heads"] % 4 == 0:
        call["mask"] = None
    return tiled_self_attention(**call)
