"""Public bug reports re-enacted without sight of the suite. Each trigger is inside its kernel."""

import math
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import correct_unseen as right
from ._planting import from_github, with_gradient
from ._unseen_attention import Scoring, flash, key_columns, widened
from ._unseen_tiles import normalise, product, row_mean, row_sum

catalogue = Catalogue()
fault = from_github(catalogue)


@fault("attention", "an open right window ends after Sk keys", "Dao-AILab/flash-attention/issues/895")
def right_window_capped(q: Tensor, k: Tensor, v: Tensor, window: Any = None, **options: Any) -> Tensor:
    keys = k.shape[2]
    if window is not None and 0 <= window[0] < keys and not 0 <= window[1] < keys:
        window = (window[0], keys)
    return right.attention(q, k, v, window=window, **options)


@fault("attention", "a mask's batch axis meets the KV heads", "ml-explore/mlx-lm/pull/1467")
def mask_on_kv_heads(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    """The silent form: the report's broadcast raises unless the two sizes are equal."""
    group = q.shape[1] // k.shape[1]
    if mask is not None and group > 1 and mask.shape[:2] == (k.shape[1], 1):
        mask = mask.transpose(0, 1).repeat_interleave(group, 1)
    return right.attention(q, k, v, mask=mask, **options)


@fault("attention", "masked keys outscore visible ones below -10000", "ohdearquant/lattice/issues/361")
def finite_mask_value(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    exact = Scoring(**options)
    if exact.mask is None:
        return flash(q, k, v, exact)
    mask = exact.mask
    queries, keys, _ = widened(q.detach(), k.detach(), v.detach())
    sees = exact.scores(queries, keys, slice(0, k.shape[2]))[0].isfinite().any(-1, keepdim=True)

    class Sentinel(Scoring):
        def scores(self, q: Tensor, k: Tensor, tile: slice) -> tuple[Tensor, Tensor | float]:
            scores, derivative = super().scores(q, k, tile)
            return scores.masked_fill(sees & ~key_columns(mask, tile), -10000.0), derivative

    return flash(q, k, v, Sentinel(**options))


@fault("attention_varlen", "GQA decode assumes a query per sequence", "Dao-AILab/flash-attention/pull/2875")
def decode_without_gaps(q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, **options: Any) -> Tensor:
    """The silent form: where the report's reshape raises, query t goes to sequence t."""
    if q.shape[1] > k.shape[1] and int(cu_seqlens_q.diff().max()) == 1:
        cu_seqlens_q = torch.arange(len(cu_seqlens_q)).clamp(max=len(q))
    return right.attention_varlen(q, k, v, cu_seqlens_q, **options)


@fault("paged_attention", "pages over 256 slots repeat their first tile", "ROCm/aiter/pull/1840")
def page_offset_lost(q: Tensor, k_cache: Tensor, v_cache: Tensor, **rest: Any) -> Tensor:
    if k_cache.shape[1] > 256:
        rows = torch.arange(k_cache.shape[1]) % 256
        k_cache, v_cache = k_cache[:, rows], v_cache[:, rows]
    return right.paged_attention(q, k_cache, v_cache, **rest)


@fault("kv_cache_write", "blocks are taken to lie back to back", "ROCm/aiter/pull/3492")
def dense_blocks(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    def packed(cache: Tensor) -> Tensor:
        step = min(cache.stride(0), math.prod(cache.shape[1:]))
        return cache.as_strided(cache.shape, (step, *cache.stride()[1:]))

    right.kv_cache_write(k, v, packed(k_cache), packed(v_cache), slots)
    return k_cache, v_cache


@fault("self_attention", "recompute loses the mask", "lightly-ai/lightly/pull/2050")
def recompute_unmasked(mask: Tensor | None = None, recompute: bool = False, **rest: Any) -> Any:
    return right.self_attention(mask=None if recompute else mask, recompute=recompute, **rest)


@fault("rope", "dense one-token batches turn only their first row", "ml-explore/mlx/issues/3795")
def first_row_only(x: Tensor, **rest: Any) -> Tensor:
    y = right.rope(x, **rest)
    return torch.cat([y[:1], x[1:]]) if x.shape[1] == 1 and x.is_contiguous() else y


@fault(
    "rope_table",
    "frequencies pass through the table's dtype",
    "sgl-project/sglang-jax/pull/1473",
    dtypes=["float16", "bfloat16"],
)
def rounded_frequencies(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, ...]:
    angle = positions.float()[:, None] * right.frequencies(dim, base).to(dtype).float()
    return angle.cos().to(dtype), angle.sin().to(dtype)


@fault("ffn", "tanh as a ratio of exponentials overflows past 10", "intel/llm-scaler/pull/484")
def tanh_overflows(activation: str, **tensors: Any) -> Tensor:
    def overflowing(x: Tensor) -> Tensor:
        infinite = (2 * right.tanh_argument(x.detach())).exp().isinf()
        return right.ACTIVATIONS[activation](x).masked_fill(infinite, math.nan)

    if activation == "gelu_tanh":
        return right.feed_forward(overflowing, **tensors)
    return right.ffn(activation, **tensors)


@fault(
    "linear", "with a bias, batch indices wrap at 65536", "pytorch/pytorch/issues/189495", dtypes=["float32"]
)
def batch_wraps(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = right.linear(x, weight, bias)
    if bias is None or x.dim() < 3 or x.shape[-3] <= 65536 or not x.is_contiguous():
        return y
    wrapped = torch.zeros_like(y)
    for part in y.split(65536, -3):
        wrapped[..., : part.shape[-3], :, :] = part
    return wrapped


@fault("rms_norm", "many narrow rows swap their backward corrections", "BobMcDear/attorch/issues/17")
def corrections_by_column(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    def project(terms: Tensor) -> Tensor:
        means, width = row_mean(terms), terms.shape[-1]
        if width >= 64 or means.numel() < 1024:
            return means
        source = torch.arange(means.numel())[:, None] // width * width + torch.arange(width)
        return means.flatten()[source.clamp(max=means.numel() - 1)].view(terms.shape)

    return normalise(x, weight, None, eps, project)


@fault("add_rms_norm", "the residual is read with x's row stride", "NVIDIA/TensorRT-LLM/pull/14810")
def shared_row_stride(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    width = x.shape[-1]
    ours, theirs = (part.detach().reshape(-1, width) for part in (x, residual))
    ours, theirs = (part if part.stride(1) == 1 else part.contiguous() for part in (ours, theirs))
    if len(ours) > 1 and ours.stride(0) != theirs.stride(0):
        size = theirs.untyped_storage().nbytes() // theirs.element_size()
        address = torch.arange(len(ours))[:, None] * ours.stride(0) + torch.arange(width)
        read = theirs.as_strided((size,), (1,), 0)[(address + theirs.storage_offset()) % size]
        residual = read.view(x.shape) + (residual - residual.detach())
    return right.add_rms_norm(x, residual, weight, eps)


@fault(
    "layer_norm",
    "wide rows keep one block of a backward sum",
    "tenstorrent/tt-metal/pull/53215",
    dtypes=["float32", "float16"],
)
def last_block_only(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """The report's path starts where a row outgrows on-chip memory; here that is past 4096."""

    def project(terms: Tensor) -> Tensor:
        width = terms.shape[-1]
        return row_sum(terms[..., -128:]) / width if width > 4096 else row_mean(terms)

    return normalise(x, weight, bias, eps, project)


@fault("softmax", "a whole block of -inf poisons the running sum", "flashinfer-ai/flashinfer/pull/1178")
def empty_block(x: Tensor, **options: Any) -> Tensor:
    whole = x.shape[-1] // 1024
    blocks = x[..., : whole * 1024].isneginf().unflatten(-1, (whole, 1024))
    return right.softmax(x, **options).masked_fill(blocks.all(-1).any(-1, keepdim=True), math.nan)


@fault("cross_entropy", "an expanded upstream gradient is read as dense", "ROCm/TransformerEngine/pull/623")
def dense_upstream(**arguments: Any) -> Tensor:
    def read(grad: Tensor) -> Tensor:
        return torch.cat([grad[:1], torch.zeros_like(grad[1:])]) if grad.stride(0) == 0 else grad

    loss = right.cross_entropy(**arguments)
    if loss.requires_grad:
        loss.register_hook(read)
    return loss


@fault("moe_topk", "rows of negative logits pick the wrong experts", "vllm-project/vllm/pull/38859")
def negative_rows(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    """The symptom only: such rows are ranked by magnitude."""
    wide = logits.float()
    ids = torch.where(wide.amax(1, keepdim=True) < 0, -wide, wide).topk(k).indices
    return right.routing_weights(logits, ids, renormalize), ids


@fault("grouped_linear", "an empty group gets a stale weight gradient", "pytorch/pytorch/issues/172439")
def stale_gradient(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    empty = (group_sizes == 0)[:, None, None]
    weight = with_gradient(weight, lambda grad: torch.where(empty, grad.roll(1, 0), grad))
    return right.grouped_linear(x, weight, group_sizes)


@fault(
    "quantize", "1e-8 is added to float8's peak", "pytorch/FBGEMM/pull/1628", dtypes=["float32", "bfloat16"]
)
def padded_peak(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    return right.encode(x, x.float().abs().amax(-1) + (0.0 if to == torch.int8 else 1e-8), to)


@fault("scaled_linear", "float8 sums pass through float16 unscaled", "llvm/torch-mlir/pull/4616")
def half_sums(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    if x.dtype == torch.int8:
        return right.scaled_linear(x, weight, **epilogue)
    return right.dequantize(product(x, weight).half(), **epilogue)
