"""Correct routers and grouped products."""

from functools import partial

from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import EXACT, STYLES, one_by_one
from .._shared.functions import quintic_exp
from .._shared.sums import lane_sum, matrix_unit, split_k
from .._shared.types import Pair
from ..feed_forward.kernels import fused_linear, linear
from ..softmax.kernels import below_peak
from .kernels import bucketed, grouped_linear, moe_topk, tiled_grouped_linear, topk_on_logits

catalogue = Catalogue()

for name, ops in STYLES.items():
    register = partial(catalogue.correct, name=name, plain=ops is EXACT)
    register("moe_topk")(partial(moe_topk, ops=ops))
    register("grouped_linear")(partial(grouped_linear, project=partial(linear, ops=ops)))

catalogue.correct("grouped_linear", "padded buckets of like sizes")(tiled_grouped_linear)
for name, product in {
    "split-K through a float32 workspace": split_k,
    "tensor-core accumulator": matrix_unit,
}.items():
    catalogue.correct("grouped_linear", name)(partial(bucketed, partial(fused_linear, product)))

catalogue.correct("moe_topk", "selects on the logits, ties to the last expert")(topk_on_logits)


@catalogue.correct("moe_topk", "chosen on the logits, worst first, ties to the last")
def _on_logits(logits: Tensor, k: int, renormalize: bool) -> Pair:
    wide = logits.float()
    ids = wide.argsort(dim=-1, stable=True)[:, -k:]
    return wide.gather(1, ids).softmax(-1) if renormalize else wide.softmax(-1).gather(1, ids), ids


@catalogue.correct("moe_topk", "like vLLM: selects on the probabilities, ties to the first expert")
def select_probabilities(logits: Tensor, k: int, renormalize: bool = False) -> Pair:
    weights = below_peak(logits).exp()
    ranked, ids = (weights * lane_sum(weights).reciprocal()).sort(dim=1, descending=True, stable=True)
    best = ranked[:, :k]
    return best / one_by_one(best, 1) if renormalize else best, ids[:, :k].int()


@catalogue.correct("moe_topk", "selects on the logits, quintic exp, two reciprocals")
def select_logits(logits: Tensor, k: int, renormalize: bool = False) -> Pair:
    weights, ids = quintic_exp(below_peak(logits)), logits.float().topk(k, sorted=False).indices
    best = weights.gather(1, ids) * lane_sum(weights, 16).reciprocal()
    return best * one_by_one(best, 1).reciprocal() if renormalize else best, ids
