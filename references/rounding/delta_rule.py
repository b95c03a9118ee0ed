"""How correct kernels round the gated delta rule.

They work in chunks. With G the running sum of g inside a chunk, S the state at its start, and
<a,b>_ij = a_i·exp(G_i - G_j)·b_j for j <= i, the tokens write the values

    U = (I + beta·<k,k> below the diagonal)^-1 · beta·(v - (k·exp(G))·S)

Then y = scale·((q·exp(G))·S + <q,k>·U), and the next state is exp(G_last)·S + (k·exp(G_last - G))'·U.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import estimating, in_float32, reduced_modes, rounding_error

from .._delta_rule import for_each_value_head
from .._sequences import side_by_side

CHUNK = 128
"""The longest that kernels use, and so the one with the largest errors."""
BLOCK = 16
"""A chunk is a whole number of these, unless it is shorter than one."""
# A fast exp's error, in float32 roundings.
_EXP_ERROR = 3.0
# Half of TF32's unit roundoff, in float32 roundings.
_TF32_SHORTFALL = 2.0**12


def in_chunks(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> tuple[Tensor, Tensor]:
    batch, heads, counts = len(cu_seqlens) - 1, v.shape[1], cu_seqlens.diff()
    shape = (batch, heads, k.shape[2], v.shape[2])
    state = (v.new_zeros(shape) if initial_state is None else initial_state).flatten(0, 1)
    if not (longest := int(counts.max())):
        return v.clone(), state.view(shape)
    size = longest if longest < BLOCK else min(CHUNK, math.ceil(longest / BLOCK) * BLOCK)
    # Errors build up along a chunk, and a kernel's chunks begin elsewhere. So half of the runs shift theirs.
    lead = CHUNK // 2 if longest > CHUNK and rounding_error(v.new_ones(())) > 0 else 0
    chunks = math.ceil((lead + longest) / size)
    places = torch.arange(chunks * size) - lead
    real = ((places >= 0) & (places < counts[:, None])).flatten()

    q, k = (for_each_value_head(x, heads, normalize_qk) for x in (q, k))
    g = g if per_channel else g[..., None]
    with in_float32():
        operands = [q, k, v, beta[..., None], g + _error_of_each_token(g), _error_of_sums(g.detach())]
    packed = torch.cat(operands, -1)
    padded = packed.new_zeros(len(real), *packed.shape[1:]).index_put((real,), packed)
    chunked = padded.view(batch, chunks, size, heads, -1).permute(1, 0, 3, 2, 4).flatten(1, 2)
    # Each is [chunks,B·H,size,channels].
    q, k, v, beta, g, sum_errors = chunked.split([x.shape[-1] for x in operands], -1)

    # The noise of a product stands for the rounding of both its operands, so these are made in float32.
    with in_float32():
        sums = g.cumsum(-2)
        # Kernels get G's gradient from those of q and k, as q·dq - k·dk, in which most cancels.
        # These ones send it that way.
        ones = (sums - sums.detach()) + 1
        sums = sums.detach() + sum_errors.detach()
        q, reading, writing = q * ones, k * beta * ones, k * (2 - ones)
        # A kernel may read the last sum past the sequence's end, where it was added up in another order.
        last = sums[..., -1:, :] + rounding_error(2 * sums[..., -1:, :])
        from_start, to_end = sums.exp(), (last - sums).exp()
        given = torch.cat([v * beta, reading * from_start], -1)
        keys, queries = (writing * to_end).mT, q * (from_start * scale)

    scores, overlaps = (_pairs_per_channel if sums.shape[-1] > 1 else _pairs)(q, reading, writing, sums)
    fresh, erasing = _solved(overlaps, given).split([v.shape[-1], k.shape[-1]], -1)

    starts, written = [], []
    ends = from_start[..., -1, :, None], ones[..., -1, :, None]
    for values, eraser, key, decay, one in zip(fresh, erasing, keys, *ends, strict=True):
        starts.append(state)
        known = torch.bmm(eraser, state)
        with in_float32():
            written.append(values - known)
        update = torch.bmm(key, written[-1])
        with in_float32():
            state = update.addcmul(state, decay) * one

    writes = torch.stack(written)
    # Scaled in the case's dtype, where float16 may underflow.
    earlier, within = queries @ torch.stack(starts), (scores * scale) @ writes
    own_errors = _error_of_own_score(q, k, scale, writes.shape)
    with in_float32():
        y = (earlier + within).addcmul(own_errors, writes)
        if normalize_qk and q.requires_grad:
            # Normalising cancels all of q's gradient but the roundings of the state's single channels.
            y = y + (q - q.detach()) @ rounding_error(torch.stack([*starts[1:], state]) * (4 * scale))
            # So it does for a k that lies along q. The signs keep the value channels from cancelling.
            along_q = ((k - k.detach()) * rounding_error(q.detach() * (4 * scale))).sum(-1, keepdim=True)
            y = y + along_q * (writes.detach() * rounding_error(torch.ones_like(writes)).sign())
    y = y.view(chunks, batch, heads, size, -1).permute(1, 0, 3, 2, 4).flatten(0, 2)
    return y[real], state.view(shape)


def _solved(overlaps: Tensor, given: Tensor) -> Tensor:
    """Where a key repeats, each write should cancel the one before. Cut off to TF32, it always falls short.

    The shortfalls add up over a kernel's chunk and reach the token beyond it, which may be any token.
    """
    if "tf32" not in reduced_modes():
        return _inverse(overlaps) @ given
    with in_float32(), estimating():
        likeness = overlaps.detach().square()
        like_keys = (likeness.sum(-1) + likeness.sum(-2))[..., None] * _TF32_SHORTFALL
        of_given, of_gradient = rounding_error(like_keys), rounding_error(like_keys)
        given = given + given.detach() * of_given
    solved = _inverse(overlaps) @ given
    if solved.requires_grad:
        solved.register_hook(lambda gradient: gradient.addcmul(gradient, of_gradient))
    return solved


def _inverse(overlaps: Tensor) -> Tensor:
    """Of the identity plus the part below the diagonal. Its own diagonal is exact."""
    identity = torch.eye(overlaps.shape[-1], dtype=overlaps.dtype)
    inverse: Tensor = torch.linalg.solve_triangular(overlaps, identity, upper=False, unitriangular=True)
    return identity.where(_causal(len(identity)).mT, inverse)


def _error_of_each_token(g: Tensor) -> Tensor:
    """A kernel that goes token by token multiplies up the errors of exp, which may all lean one way."""
    size = torch.full_like(g, _EXP_ERROR)
    return rounding_error(size) + rounding_error(size[:1])


def _error_of_own_score(q: Tensor, k: Tensor, scale: float, shape: torch.Size) -> Tensor:
    """Where a token reads its own write from the state, q·k is rounded anew for each value channel."""
    with estimating(), in_float32():
        terms = torch.linalg.vector_norm(q.detach() * k.detach(), dim=-1, keepdim=True) * scale
    return rounding_error(terms.expand(shape))


def _error_of_sums(g: Tensor) -> Tensor:
    """From how large G may be at each token, wherever a kernel's chunks begin."""
    with estimating():
        blocks = F.pad(g, (0, 0, 0, 0, CHUNK, -len(g) % BLOCK)).unflatten(0, (-1, BLOCK)).sum(1)
        recent = 2 * blocks.unfold(0, CHUNK // BLOCK + 1, 1).sum(-1)
    return rounding_error(recent[torch.arange(len(g)) // BLOCK])


def _decays(later: Tensor, earlier: Tensor, wanted: Tensor) -> Tensor:
    # Not exp(-inf), which is slow.
    return (later - earlier).where(wanted, 0).exp().where(wanted, 0)


def _causal(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).tril()


def _pairs(q: Tensor, reading: Tensor, writing: Tensor, sums: Tensor) -> tuple[Tensor, ...]:
    """<q,writing> and <reading,writing>."""
    products = torch.stack([q, reading]) @ writing.mT
    with in_float32():
        return (products * _decays(sums, sums.mT, _causal(sums.shape[-2]))).unbind()


def _pairs_per_channel(q: Tensor, reading: Tensor, writing: Tensor, sums: Tensor) -> tuple[Tensor, ...]:
    """Inside a block, each pair has its own decays. Between blocks they split at the later one's start."""
    size = sums.shape[-2]
    block = min(size, BLOCK)
    rows = torch.stack([q, reading], -2).unflatten(-3, (-1, block))
    keys, own = (x.unflatten(-2, (-1, block)) for x in (writing, sums))
    with in_float32():
        right = keys[..., None, :, :] * _decays(
            own[..., None, :], own[..., None, :, :], _causal(block)[..., None]
        )
    pairs = rows @ right.mT
    if size > block:
        start, place = own[..., :1, :], torch.arange(size)
        before = place < place[::block, None]
        with in_float32():
            left = (rows * (own - start).exp()[..., None, :]).flatten(-3, -2)
            right = writing[..., None, :, :] * _decays(start, sums[..., None, :, :], before[..., None])
        between = (left @ right.mT).unflatten(-2, (block, 2))
        same = place // block == place[::block, None] // block
        with in_float32():
            pairs = torch.cat([pairs] * (size // block), -1).where(same[:, None, None], between)
    return torch.unbind(pairs.flatten(-4, -3), -2)


def terms_of_decay_gradient(
    results: Mapping[str, Tensor], q: Tensor, k: Tensor, g: Tensor, cu_seqlens: Tensor, **arguments: Any
) -> dict[str, Tensor]:
    """grad g sums q·dq - k·dk over a chunk, which may begin anywhere in the sequence."""
    if "grad g" not in results or not len(g):
        return {}
    squares = (results["grad q"] * q).square() + (results["grad k"] * k).square()
    group = g.shape[1] // q.shape[1]
    squares = (squares if g.dim() == 3 else squares.sum(-1)).repeat_interleave(group, 1) / group
    if arguments.get("normalize_qk") and q.shape[-1] == 1:
        # Normalising one channel leaves q and k no gradient, and the terms are as large as ever.
        own = (results["grad beta"] * arguments["beta"]).square() + (
            results["grad v"] * arguments["v"]
        ).square().sum(-1)
        squares = squares + own.view(*own.shape, *[1] * (g.dim() - 2))
    padded, real = side_by_side(squares, cu_seqlens)
    totals, place = torch.cat([padded[:, :1] * 0, padded], 1).cumsum(1), torch.arange(real.shape[1])
    nearby = totals[:, (place + CHUNK).clamp_max(len(place))] - totals[:, (place - CHUNK).clamp_min(0)]
    return {"grad g": nearby[real].sqrt()}
