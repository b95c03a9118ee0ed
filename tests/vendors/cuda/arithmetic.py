"""What the stand-ins for CUDA and Cambricon kernels share. They work in float32 and round once."""

from itertools import pairwise

import torch

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
FLOAT8 = torch.float8_e4m3fn


def check(holds, what):
    if not holds:
        raise RuntimeError(what)


def present(*tensors):
    return [tensor for tensor in tensors if tensor is not None]


def check_dtype(allowed, *tensors):
    dtypes = {tensor.dtype for tensor in present(*tensors)}
    check(len(dtypes) <= 1 and dtypes <= set(allowed), f"expected one of {allowed}, got {dtypes}")


def check_dense(*tensors):
    check(all(tensor.is_contiguous() for tensor in present(*tensors)), "a tensor is not contiguous")


def check_last_stride(*tensors):
    check(all(tensor.stride(-1) == 1 for tensor in present(*tensors)), "a last axis is not contiguous")


def check_indices(*tensors, dtype=torch.int32):
    check_dtype([dtype], *tensors)
    check_dense(*tensors)


def attend(*arguments, **options):
    return attend_with_lse(*arguments, **options)[0]


def attend_with_lse(q, k, v, scale, left=-1, right=-1, slopes=None, softcap=0.0, bias=None, sinks=None):
    """Attention on [...,S,H,D], and its lse [...,H,S].

    The last query lines up with the last key; a negative bound is no bound.
    """
    check(q.shape[-2] % k.shape[-2] == 0, "the KV heads must divide the query heads")
    owner = torch.arange(q.shape[-2]) // (q.shape[-2] // k.shape[-2])
    keys, values = (each.float()[..., owner, :].transpose(-2, -3) for each in (k, v))
    scores = q.float().transpose(-2, -3) @ keys.mT * scale
    if softcap > 0:
        scores = torch.tanh(scores / softcap) * softcap
    rows, columns = scores.shape[-2:]
    ahead = torch.arange(columns) - torch.arange(columns - rows, columns)[:, None]
    if slopes is not None:
        scores = scores - slopes[..., None, None] * ahead.abs()
    if bias is not None:
        scores = scores + bias.float()
    if left >= 0 or right >= 0:
        outside = ((ahead < -left) & (left >= 0)) | ((ahead > right) & (right >= 0))
        scores = scores.masked_fill(outside, -torch.inf)
        values = values.masked_fill(outside.all(0)[:, None], 0)  # never read
    if sinks is not None:
        scores = torch.cat([scores, sinks.float()[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)[..., :columns]
    return (weights @ values).transpose(-2, -3).to(q.dtype), scores.detach().logsumexp(-1)


def spans(cu_seqlens, total, most):
    check_indices(cu_seqlens)
    bounds = list(pairwise(cu_seqlens.tolist()))
    check(cu_seqlens[0] == 0 and total in (None, cu_seqlens[-1]), "cu_seqlens does not cover the tokens")
    check(all(0 <= end - start <= most for start, end in bounds), "a sequence exceeds the stated maximum")
    return [slice(*pair) for pair in bounds]


def read_pages(cache, pages, length):
    """The first `length` tokens in these pages of a [blocks,block,H,D] cache."""
    token = torch.arange(length)
    return cache[pages.long()[token // cache.shape[1]], token % cache.shape[1]]


def write_pages(cache, tokens, slots):
    check(cache.shape[2:] == tokens.shape[1:], "the cache's layout does not fit the tokens")
    live = slots >= 0
    cache[slots[live].long() // cache.shape[1], slots[live].long() % cache.shape[1]] = tokens[live]


def turn(x, cos, sin, neighbours):
    """Rotate the leading channels as complex numbers. The tables are half-width, and broadcast."""
    half = cos.shape[-1]
    check(2 * half <= x.shape[-1], "the rotary width exceeds the head size")
    lead = x[..., : 2 * half].float()
    parts = (lead[..., ::2], lead[..., 1::2]) if neighbours else (lead[..., :half], lead[..., half:])
    turned = torch.complex(*parts) * torch.complex(cos.float(), sin.float())
    joined = torch.stack([turned.real, turned.imag], dim=-1 if neighbours else -2).flatten(-2)
    return torch.cat([joined.to(x.dtype), x[..., 2 * half :]], dim=-1)


def normalise(x, gain, shift, eps, centre):
    check(gain.shape == x.shape[-1:], "the weight does not fit the rows")
    rows = x.float()
    if centre:
        rows = rows - rows.mean(-1, keepdim=True)
    rows = rows / (rows.square().mean(-1, keepdim=True) + eps).sqrt() * gain.float()
    return rows if shift is None else rows + shift.float()


def quantise(rows, dtype, smallest_scale=0.0):
    top = 127 if dtype == torch.int8 else 448
    scale = (rows.float().abs().amax(-1, keepdim=True) / top).clamp(min=smallest_scale)
    codes = (rows.float() / scale).nan_to_num(0).clamp(-top, top)
    return (codes.round() if dtype == torch.int8 else codes).to(dtype), scale


def scaled_product(a, b, a_scale, b_scale, bias, dtype):
    """a [M,K] times b [K,N]. The sums are exact, as int32 ones are."""
    out = (a.double() @ b.double()).float() * a_scale * b_scale
    return (out if bias is None else out + bias.float()).to(dtype)


def route(logits, k, renormalise):
    weights, experts = logits.float().softmax(-1).sort(dim=-1, descending=True, stable=True)
    weights, experts = weights[:, :k], experts[:, :k].int()
    return (weights / weights.sum(-1, keepdim=True) if renormalise else weights), experts
