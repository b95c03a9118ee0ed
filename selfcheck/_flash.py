"""Tiled attention: running maxima and sums, 16-bit weights, and a backward from the saved log-sum-exp."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ._arithmetic import EXACT, LOG2_E, Arithmetic, Backward, fused, stored
from ._attention import Options, keys_ahead, per_query_head

# Tiles grow with the keys, to keep the loop short.
_MOST_TILES = 12


@dataclass(frozen=True)
class Flash:
    ops: Arithmetic = EXACT
    tile: int = 32
    prescaled: bool = False
    """The scale goes into q, which is stored again; the backward puts it into k instead."""

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, **given: Any) -> Tensor:
        options, ahead = Options(**given), keys_ahead(q, k)
        # Each query head's gradient is stored before its group's are summed.
        k, v = (per_query_head(each.float(), q.shape[1]).to(q.dtype) for each in (k, v))
        return fused(lambda *inputs: self._run(options, ahead, *inputs), q, k, v)

    def _scores(self, q: Tensor, k: Tensor, options: Options, ahead: Tensor) -> tuple[Tensor, Tensor | float]:
        """In powers of two, with the soft cap's slope."""
        factor = options.scale * LOG2_E
        if self.prescaled:
            scores = self.ops.matmul(stored(q.float() * factor, q.dtype), k.float().mT)
        else:
            scores = self.ops.matmul(q.float(), k.float().mT) * factor
        slope: Tensor | float = 1.0
        if options.softcap is not None:
            tanh = self.ops.tanh(scores / (options.softcap * LOG2_E))
            scores, slope = tanh * (options.softcap * LOG2_E), 1 - tanh * tanh
        if options.bias is not None:
            scores = scores + options.bias.float() * LOG2_E
        if options.alibi_slopes is not None:
            # Under a causal mask the query's own position is common to its row, and can be left out.
            distance = -torch.arange(ahead.shape[1]) if options.causal else ahead.abs()
            scores = scores - (options.alibi_slopes * LOG2_E)[:, None, None] * distance
        return scores.masked_fill(options.hidden(ahead), -math.inf), slope

    def _run(self, options: Options, ahead: Tensor, *inputs: Tensor) -> tuple[Tensor, Backward]:
        (q, k, v), ops = inputs, self.ops
        scores, _ = self._scores(q, k, options, ahead)
        top = torch.full((*q.shape[:-1], 1), torch.finfo(torch.float32).min)
        total, mixed = torch.zeros_like(top), torch.zeros(q.shape)
        tile = max(self.tile, k.shape[2] // _MOST_TILES)
        for start in reversed(range(0, k.shape[2], tile)):
            part = scores[..., start : start + tile]
            new_top = torch.maximum(top, part.amax(-1, keepdim=True))
            weights, decay, top = (part - new_top).exp2(), (top - new_top).exp2(), new_top
            total = total * decay + ops.sum(weights)
            mixed = mixed * decay + ops.matmul(
                stored(weights, q.dtype), v[:, :, start : start + tile].float()
            )
        total = total.masked_fill(total == 0, 1)
        y, log_total = (mixed * ops.reciprocal(total)).to(q.dtype), top + total.log2()

        def backward(dy: Tensor) -> list[Tensor]:
            if self.prescaled:
                keys = stored(k.float() * (options.scale * LOG2_E), k.dtype)
                unscaled = replace(options, scale=1 / LOG2_E)
                scores, slope = self._scores(q, keys, unscaled, ahead)
            else:
                scores, slope = self._scores(q, k, options, ahead)
            dy, weights = dy.float(), (scores - log_total).exp2()
            dweights = ops.matmul(dy, v.float().mT) - ops.sum(dy * y)
            dscores = stored(weights * dweights * slope, q.dtype)
            return [
                ops.matmul(dscores, k.float()) * options.scale,
                ops.matmul(dscores.mT, q.float()) * options.scale,
                ops.matmul(stored(weights, q.dtype).mT, dy),
            ]

        return y, backward
