"""The gated delta rule in chunks, as GPU kernels compute it. A fault overrides one step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import stored
from .._shared.fused import fused
from .._shared.types import Change, Pair

Product = Callable[[Tensor, Tensor], Tensor]


def matrix_unit(dtype: torch.dtype, left: Tensor, right: Tensor) -> Tensor:
    """A float32 sum of products of operands in `dtype`, forward and backward."""

    def run(left: Tensor, right: Tensor) -> Any:
        left, right = stored(left, dtype), stored(right, dtype)

        def backward(upstream: Tensor) -> list[Tensor]:
            upstream = stored(upstream, dtype)
            return [upstream @ right.mT, left.mT @ upstream]

        return left @ right, backward

    return left @ right if dtype == torch.float32 else fused(run, left, right)


def normalized(x: Tensor) -> Tensor:
    return x.float() * (x.float().square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def by_substitution(lower: Tensor) -> Tensor:
    identity = torch.eye(lower.shape[-1]).expand_as(lower)
    inverse: Tensor = torch.linalg.solve_triangular(lower, identity, upper=False, unitriangular=True)
    return inverse


@dataclass(frozen=True)
class Chunked:
    """The operands of its products, and what it stores between launches, have the case's dtype."""

    chunk: int = 64
    exp: Change = torch.exp
    merges_blocks: bool = False
    """Whether only small blocks are inverted in float32, and merged on the matrix unit."""
    subtracts_first: bool = False
    """Whether the state's share leaves v before the inverse is applied, and not after."""
    decay_gradient_from_keys: bool = False
    """Whether grad g is a sum of q·dq - k·dk, from gradients in the case's dtype."""

    def __call__(
        self,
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
    ) -> Pair:
        lengths, heads, dtype = cu_seqlens.diff(), v.shape[1], v.dtype
        shape = (len(lengths), heads, k.shape[2], v.shape[2])
        state = torch.zeros(shape) if initial_state is None else initial_state.clone()
        if not (longest := int(lengths.max())):
            return v.clone(), state
        size = min(self.chunk, longest + 1)
        steps = torch.arange(longest + -longest % size)
        real = steps < lengths[:, None]
        rows, blank = (cu_seqlens[:-1, None] + steps)[real], torch.zeros(v.shape)

        def chunked(x: Tensor) -> Tensor:
            x = x.float()[rows].repeat_interleave(heads // x.shape[1], 1)
            padded = x.new_zeros(*real.shape, *x.shape[1:]).index_put((real,), x)
            return torch.unflatten(padded, 1, (-1, size)).permute(1, 0, 3, 2, 4)

        q, k = (normalized(x).to(dtype) if normalize_qk else x for x in (q, k))
        sums = self.running_sums(chunked(g if per_channel else g[..., None]))
        q, k, v, beta = map(chunked, (q, k, v, beta[..., None]))
        y, state = self._scan(q, k, v, beta, sums, state, scale, dtype)
        return blank.index_put((rows,), y.permute(1, 0, 3, 2, 4).flatten(1, 2)[real]).to(dtype), state

    def _scan(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        beta: Tensor,
        sums: Tensor,
        state: Tensor,
        scale: float,
        dtype: torch.dtype,
    ) -> Pair:
        dot, reading, routes = partial(matrix_unit, dtype), k, torch.ones_like(sums)
        if self.decay_gradient_from_keys:
            routes, sums = (sums - sums.detach()).exp(), sums.detach()
            q, reading, k = (stored(x, dtype) for x in (q * routes, k * routes, k / routes))
        decays, from_start = self.decays(sums), self.exp(sums)
        scores = self.scores(q, k, decays, dot)
        inverse = self.inverse(self.overlaps(reading * beta, k, decays, dot).tril(-1), dot)
        fresh, erasing = v * beta, reading * beta * from_start
        if not self.subtracts_first:
            fresh, erasing = (stored(dot(inverse, x), dtype) for x in (fresh, erasing))

        starts, written = [], []
        ends = from_start[..., -1:, :].mT, routes[..., -1:, :].mT
        for values, eraser, solver, keys, decay, route in zip(
            fresh, erasing, inverse, k * self.to_end(sums), *ends, strict=True
        ):
            starts.append(state)
            values = values - dot(eraser, state)
            written.append(stored(dot(solver, values) if self.subtracts_first else values, dtype))
            state = self.next_state(state, decay, dot(keys.mT, written[-1])) * route
        earlier = self.read(q * from_start * scale, torch.stack(starts), dot)
        return earlier + dot(scores * scale, torch.stack(written)), state

    def running_sums(self, g: Tensor) -> Tensor:
        """In float32 steps of doubling length. torch's own cumsum runs in float64."""
        step = 1
        while step < g.shape[-2]:
            g = g + torch.nn.functional.pad(g, (0, 0, step, -step))
            step *= 2
        return g

    def decays(self, sums: Tensor) -> Tensor:
        """[...,i,j,channel]: from token j to token i, and zero for a later j."""
        return self.exp(gaps(sums).masked_fill(future(sums), -torch.inf))

    def scores(self, rows: Tensor, k: Tensor, decays: Tensor, dot: Product) -> Tensor:
        if decays.shape[-1] == 1:
            return dot(rows, k.mT) * decays[..., 0]
        return dot(rows[..., None, :], (k[..., None, :, :] * decays).mT)[..., 0, :]

    def overlaps(self, rows: Tensor, k: Tensor, decays: Tensor, dot: Product) -> Tensor:
        return Chunked.scores(self, rows, k, decays, dot)

    def inverse(self, lower: Tensor, dot: Product) -> Tensor:
        """Of the identity plus `lower`."""
        if not self.merges_blocks or lower.shape[-1] <= 16:
            return by_substitution(lower)
        half = lower.shape[-1] // 2
        first, second = (self.inverse(x, dot) for x in (lower[..., :half, :half], lower[..., half:, half:]))
        corner = -dot(dot(second, lower[..., half:, :half]), first)
        rows = [first, torch.zeros_like(corner.mT)], [corner, second]
        return torch.cat([torch.cat(row, -1) for row in rows], -2)

    def to_end(self, sums: Tensor) -> Tensor:
        return self.exp(sums[..., -1:, :] - sums)

    def next_state(self, state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
        return decay * state + update

    def read(self, q: Tensor, starts: Tensor, dot: Product) -> Tensor:
        return dot(q, starts)


def gaps(sums: Tensor) -> Tensor:
    return sums[..., None, :] - sums[..., None, :, :]


def future(sums: Tensor) -> Tensor:
    return torch.ones(sums.shape[-2], sums.shape[-2], dtype=torch.bool).triu(1)[..., None]
