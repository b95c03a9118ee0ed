"""Fused ATen ops in the steps that kernels take, where torch's decomposition is missing or takes others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kconform.noise.marks import estimating, in_float32, rounding_error


@in_float32()
def log_to_base(base: float, x: Tensor) -> Tensor:
    return x.log() / math.log(base)


@in_float32()
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    # Many kernels have no log1p, and so are good to a few units of 1 rather than of the result.
    return x.where(x * beta > threshold, (1 + (x * beta).exp()).log() / beta)


@in_float32()
def softplus_backward(upstream: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return upstream.where(x * beta > threshold, upstream * (x * beta).sigmoid())


@in_float32()
def variance(
    x: Tensor, dim: tuple[int, ...] | None = None, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    mean = x.mean(dim, keepdim=True)
    terms = x.numel() // mean.numel()
    # Welford's method centres each term on a running mean, whose error grows as a sum's does.
    centred = x - mean + rounding_error((mean * (1 + 0.5 * terms**0.5)).expand_as(x))
    # That scatters the terms. Where the mean comes out exact, like terms stay alike, and lose alike.
    with estimating():
        squares = (x - x.mean(dim, keepdim=True)).square()
    total = squares.sum(dim, keepdim) + (centred.square() - squares).sum(dim, keepdim)
    return total / max(0, terms - (1 if correction is None else correction))


@in_float32()
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes: Any
) -> tuple[Tensor, Tensor, Tensor]:
    batch, channels, pixels, groups, eps = sizes
    x = x.reshape(batch, groups, channels // groups, pixels)
    mean, rstd = x.mean((2, 3), keepdim=True), (variance(x, (2, 3), 0, keepdim=True) + eps).rsqrt()
    # A kernel may scale before it subtracts, and so round at the size of x.
    y = x * rstd - mean * rstd
    y = y if weight is None else y * weight.reshape(groups, -1, 1)
    return y if bias is None else y + bias.reshape(groups, -1, 1), mean, rstd


@in_float32()
def group_norm_backward(
    upstream: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, *sizes: Any
) -> tuple[Tensor, Tensor, Tensor]:
    batch, channels, pixels, groups, _ = sizes
    upstream, x = (each.reshape(batch, groups, channels // groups, pixels) for each in (upstream, x))
    mean, rstd = (each.reshape(batch, groups, 1, 1) for each in (mean, rstd))
    gain = x.new_ones(()) if weight is None else weight.reshape(groups, -1, 1)
    # Kernels sum upstream * x and subtract the mean's share afterwards, so a large mean cancels.
    totals, moments = upstream.sum(3, keepdim=True), (upstream * x).sum(3, keepdim=True)
    total, moment = ((each * gain).mean(2, keepdim=True) / pixels for each in (totals, moments))
    slope = (total * mean - moment) * rstd * rstd * rstd
    of_x = upstream * (gain * rstd) + x * slope - (slope * mean + total * rstd)
    return of_x, ((moments - totals * mean) * rstd).sum(0), totals.sum(0)


def _as_one_group(x: Tensor, shape: Sequence[int]) -> tuple[int, int, int, int]:
    return x.numel() // math.prod(shape), math.prod(shape), 1, 1


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    return group_norm(x, weight, bias, *_as_one_group(x, shape), eps)


def layer_norm_backward(upstream: Tensor, x: Tensor, shape: Sequence[int], *saved: Any) -> Any:
    mean, rstd, weight, _, wanted = saved
    return group_norm_backward(upstream, x, mean, rstd, weight, *_as_one_group(x, shape), wanted)


def _attention_scores(q: Tensor, k: Tensor, causal: bool, mask: Tensor | None, scale: float) -> Tensor:
    scores = q @ k.mT * scale
    if causal:
        scores = scores.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -math.inf)
    return scores if mask is None else scores + mask


def _attention_operands(q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> tuple[Tensor, Tensor, float]:
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    return k, v, q.shape[-1] ** -0.5 if scale is None else scale


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The result, and each row's log-sum-exp for the backward."""
    k, v, scale = _attention_operands(q, k, v, scale)
    scores = _attention_scores(q, k, causal, attn_mask, scale)
    with in_float32():
        top = scores.amax(-1, keepdim=True).nan_to_num(neginf=0)
        weights = (scores - top).exp()
        total = weights.sum(-1, keepdim=True)
        total = total.where(total > 0, 1)
        log_total = top + total.log()
    return (weights / total) @ v, log_total


def attention_backward(
    upstream: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mixed: Tensor,
    log_total: Tensor,
    dropout: float,
    causal: bool,
    **options: Any,
) -> tuple[Tensor, ...]:
    """It remakes the scores, rounding them anew, and subtracts the log-sum-exp that the forward saved."""
    kv_heads = k.shape[1]
    k, v, scale = _attention_operands(q, k, v, options.get("scale"))
    scores = _attention_scores(q, k, causal, options.get("attn_mask"), scale)
    with in_float32():
        weights = (scores - log_total[..., None]).exp()
    of_scores = weights * (upstream @ v.mT - (upstream * mixed).sum(-1, keepdim=True)) * scale
    shares = (of_scores.mT @ q, weights.mT @ upstream)
    return of_scores @ k, *(share.unflatten(1, (kv_heads, -1)).sum(2) for share in shares)
