"""The correct attention over caches that faults are planted in."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, LOG2_E, Arithmetic, one_by_one, stored
from .._shared.functions import finite_or_zero, flushed_exp2, inverse_or_zero
from .._shared.sums import lane_sum, step_size, tiles
from .._shared.types import Pair
from ..attention.decoding import partitioned
from ..attention.scores import in_base_two
from .launch import Launch, family


def from_scores(launch: Launch, scores: Tensor) -> Pair:
    scores = torch.cat([scores, launch.sink_scores], -1)
    peak = finite_or_zero(scores.amax(-1, keepdim=True))
    weights = (scores - peak).exp()
    total = weights.sum(-1, keepdim=True)
    return weights[..., :-1] @ launch.v * (inverse_or_zero(total) * launch.v_scale), peak + total.log()


def in_float32(launch: Launch) -> Pair:
    return from_scores(launch, launch.scores())


@dataclass(frozen=True)
class Tiled:
    """An online softmax in base 2 that starts from the sink. Keys, values and weights are stored."""

    ops: Arithmetic = EXACT

    def __call__(self, launch: Launch) -> Pair:
        dtype, scoring = launch.q.dtype, in_base_two(launch.scoring)
        k, v = stored(launch.k * launch.k_scale, dtype), stored(launch.v * launch.v_scale, dtype)
        scores, _ = scoring.all_scores(launch.q.float(), k)
        peak = launch.sink_scores * LOG2_E
        total, mixed = peak.isfinite().float(), torch.zeros(())
        for tile in tiles(k.shape[2], 32):
            higher = peak.maximum(scores[..., tile].amax(-1, keepdim=True))
            shift = finite_or_zero(higher)
            weights, decay = flushed_exp2(scores[..., tile] - shift), flushed_exp2(peak - shift)
            total = total * decay + self.ops.sum(weights)
            mixed, peak = mixed * decay + self.ops.matmul(stored(weights, dtype), v[:, :, tile]), higher
        return mixed * inverse_or_zero(total), (peak + total.log2()) / LOG2_E


class SplitKeys:
    """The scales go into q, which is stored again. Splits are stored, then merged by their base-2 logs."""

    def __call__(self, launch: Launch) -> Pair:
        scoring, dtype = in_base_two(launch.scoring), launch.q.dtype
        scaled = launch.q.float() * scoring.scale
        # To overflow here would be a fault.
        q = stored(scaled, dtype).where(scaled.abs() <= torch.finfo(dtype).max, scaled) * launch.k_scale
        scores, _ = replace(scoring, scale=1.0).all_scores(q, launch.k)
        scores, values = partitioned(scores, launch.v, step_size(scores.shape[-1], 64))
        peaks = finite_or_zero(scores.amax(-1, keepdim=True))
        weights = stored(flushed_exp2(scores - peaks), dtype)
        totals = lane_sum(weights, 4)
        parts = stored(weights @ values * inverse_or_zero(totals), dtype)
        y, log_sum = self.merge(parts, peaks + totals.log2(), launch.sink_scores[:, :, None] * LOG2_E)
        return stored(y, dtype).squeeze(2) * launch.v_scale, log_sum.squeeze(2) / LOG2_E

    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        """Over the splits, on axis 2. The sink is one more split, whose result is zeros."""
        log_sums = torch.cat([log_sums, sink], 2)
        peak = finite_or_zero(log_sums.amax(2, keepdim=True))
        shares = flushed_exp2(log_sums - peak)
        total = one_by_one(shares, 2)
        return one_by_one(parts * shares[:, :, :-1], 2) * inverse_or_zero(total), peak + total.log2()


CORRECT = family(in_float32)
OPERANDS = {
    "paged_prefill": "q k_cache v_cache cu_seqlens_q seq_lens block_table",
    "mla_decode": "q cache seq_lens block_table",
    "sparse_attention": "q kv indices",
}
FORWARD_ONLY = tuple(CORRECT)
