"""Public bug reports whose triggers join three or more features. Each kernel is right elsewhere."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import correct_unseen as right
from ._memory import offsets, read_with
from ._planting import HALVES, from_github, with_values
from ._unseen_tiles import product

catalogue = Catalogue()
reported = from_github(catalogue)


def with_masks(change: Callable[[Tensor], Tensor], options: dict[str, Any]) -> dict[str, Any]:
    return options | {
        name: change(options[name]) for name in ("mask", "bias") if options.get(name) is not None
    }


def overrun(table: Tensor, columns: Tensor) -> Tensor:
    """These columns of each row of a dense table. Beside a row lie its neighbours, and then zeros."""
    places = torch.arange(0, table.numel(), table.shape[-1]).view(*table.shape[:-1], 1) + columns
    return table.flatten()[places % table.numel()].masked_fill((places < 0) | (places >= table.numel()), 0)


@reported(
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
    return right.attention(q, k, v, **options)


@reported(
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
    return right.attention(q, k, v, **(with_masks(misread, options) if remapped else options))


@reported(
    "paged_attention",
    "big pages: 4096 keys and the last page",
    "flashinfer-ai/flashinfer/issues/4347",
    when=lambda case: case.block > 128,
    dtypes=HALVES,
)
def lost_middle_pages(block_table: Tensor, seq_lens: Tensor, **rest: Any) -> Any:
    block = rest["k_cache"].shape[1]
    kept = math.ceil(4096 / block)
    if block > 128 and block_table.shape[1] > kept:
        lost = ((seq_lens.long() - 1) // block - kept).clamp(min=0)
        block_table, seq_lens = block_table.clone(), seq_lens - lost * block
        block_table[:, kept] = block_table[torch.arange(len(lost)), kept + lost]
    return right.paged_attention(block_table=block_table, seq_lens=seq_lens, **rest)


@reported(
    "add_rms_norm",
    "three pipeline stages suit only 4 tiles",
    "vllm-project/vllm/pull/44692",
    dtypes=["bfloat16"],
)
def pipelined_squares(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
    y, total = right.add_rms_norm(x, residual, weight, eps)
    width = x.shape[-1]
    if width % 1024 or width in (1024, 4096) or x.numel() < 512 * width:
        return y, total
    # The report gives the sizes and not the miscompiled loop. Here the sum misses its last tile.
    inverse = (total[..., :-1024].float().square().sum(-1, keepdim=True) / width + eps).rsqrt()
    return with_values(y, lambda _: (total * inverse * weight).to(x.dtype)), total


@reported("softmax", "a unit column stride is taken for contiguity", "ml-explore/mlx/issues/657")
def sliced_rows_as_packed(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Any:
    # With a scale or a mask, the kernel is handed a fresh tensor.
    direct = x.stride(-1) == 1 and scale == 1 and mask is None
    return right.softmax(read_with(x, x.contiguous().stride()) if direct else x, scale, mask)


@reported("scaled_linear", "three float8 tiles are accumulated five times", "ROCm/rocm-libraries/pull/6663")
def hot_loop_entered_early(x: Tensor, weight: Tensor, **epilogue: Any) -> Any:
    if x.dtype == torch.int8 or math.ceil(x.shape[1] / 256) != 3:
        return right.scaled_linear(x, weight, **epilogue)
    return right.dequantize(product(x, weight) + product(x[:, :512], weight[:, :512]), **epilogue)
