"""Faults in scoring, choosing and weighing experts."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import SEQUENTIAL, stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, then, unwritten_from, writing
from .._shared.types import Pair
from .kernels import CORRECT, Router

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
RIGHT = Router()


def _step(step: str, name: str, wrong: Callable[..., Tensor], report: str = "", **declared: Any) -> None:
    router = type("Faulty", (Router,), {step: staticmethod(wrong)})()
    catalogue.fault("moe_route", name, report=report and GITHUB + report, **declared)(router.route)


def _grouped(case: Any) -> bool:
    return bool(case.groups and case.top_groups < case.groups)


def _biased(case: Any) -> bool:
    return bool(case.bias != "none")


def _faint(case: Any) -> bool:
    return bool(case.logits == "faint")


def _unshifted(logits: Tensor, score: str) -> Tensor:
    powers = logits.float().exp()
    return powers / (powers.sum(-1, keepdim=True) if score == "softmax" else 1 + powers)


def _second_best_by_value(merits: Tensor, biased: bool) -> Tensor:
    best = merits.amax(-1, keepdim=True)
    return best[..., 0] + merits.masked_fill(merits == best, -math.inf).amax(-1) if biased else best[..., 0]


def _knocking_out(value: float) -> Callable[[Tensor, int], Tensor]:
    def best(merits: Tensor, count: int) -> Tensor:
        merits, ids = merits.clone(), []
        for _ in range(count):
            ids.append(merits.argmax(-1, keepdim=True))
            merits.scatter_(1, ids[-1], value)
        return torch.cat(ids, 1)

    return best


def _shared_peak(logits: Tensor, score: str) -> Tensor:
    """The rows of a tile share their maximum, which is harmless until one is NaN."""
    return RIGHT.scores(logits, score) + 0 * logits.float().clamp(-1, 1).sum()


_step("scores", "exp overflows", _unshifted)
for dtype in (torch.float16, torch.bfloat16):
    narrow = str(dtype).removeprefix("torch.")
    _step(
        "scores",
        f"scores are stored in {narrow}",
        lambda logits, score, dtype=dtype: stored(RIGHT.scores(logits, score), dtype),
    )
    _step(
        "merits",
        f"the bias is cast to {narrow}",
        lambda scores, bias, dtype=dtype: scores + stored(bias, dtype),
        "vllm-project/vllm-xpu-kernels/pull/527",
        when=_biased,
    )
    _step(
        "group_merits",
        f"groups are compared in {narrow}",
        lambda merits, biased, dtype=dtype: stored(RIGHT.group_merits(merits, biased), dtype),
        when=_grouped,
    )
_step("scores", "a row of NaN spoils the others", _shared_peak, when=lambda case: case.nan_rows)
_step(
    "scores",
    "a sigmoid by way of tanh gives faint scores of 0",
    Router(SEQUENTIAL).scores,
    "flashinfer-ai/flashinfer/pull/3946",
    when=_faint,
)
_step(
    "scores",
    "logits are clamped to 15",
    lambda logits, score: RIGHT.scores(logits.clamp(-15, 15) if score == "sigmoid" else logits, score),
)
_step("merits", "the choice ignores the bias", lambda scores, bias: scores, when=_biased)
_step("merits", "the bias counts 2% too much", lambda scores, bias: scores + 1.02 * bias, when=_biased)
_step("merits", "negative merits are cut to 0", lambda scores, bias: (scores + bias).relu(), when=_biased)

for name, wrong in {
    "a biased group counts by its best": lambda merits, biased: merits.amax(-1),
    "an unbiased group counts by its best two": lambda merits, biased: RIGHT.group_merits(merits, True),
    "a biased group counts by its sum": lambda merits, biased: merits.sum(-1) if biased else merits.amax(-1),
    "a group's second best skips the ties of its best": _second_best_by_value,
    "a group's best starts from 0": lambda merits, biased: RIGHT.group_merits(F.pad(merits, (0, 2)), biased),
    "only a warp of each group is read": lambda merits, biased: RIGHT.group_merits(merits[..., :32], biased),
}.items():
    _step("group_merits", name, wrong, when=_grouped)
_step(
    "kept_groups",
    "all groups that tie with the last one stay",
    lambda merits, count: merits >= merits.topk(count).values[:, -1:],
    when=_grouped,
)
_step(
    "exclude",
    "excluded groups score 0, and beat negative merits",
    lambda merits, excluded: merits.masked_fill(excluded, 0),
    "sgl-project/sglang/pull/3705",
    when=_grouped,
)
_step("best", "chosen experts score -1, and are chosen again", _knocking_out(-1))
_step(
    "best",
    "tied experts get the same id",
    lambda merits, count: (merits[:, None] == merits.topk(count).values[..., None]).int().argmax(-1),
)
_step(
    "best",
    "padding to whole warps scores 0",
    lambda merits, count: RIGHT.best(F.pad(merits, (0, -merits.shape[1] % 32)), count) % merits.shape[1],
    when=_biased,
)
_step(
    "best",
    "ids are held in 8 bits",
    lambda merits, count: RIGHT.best(merits, count) % 256,
    when=over("experts", 256),
)
_step(
    "best",
    "only one block of 256 experts is searched",
    lambda merits, count: RIGHT.best(merits[:, :256], count),
    "kekzl/imp/pull/2056",
    when=over("experts", 256),
)
_step(
    "weights",
    "the bias leaks into the weights, for 8 of 128 experts",
    lambda scores, bias, ids: (scores + bias).gather(1, ids),
    "MetaX-MACA/vLLM-metax/issues/270",
    when=lambda case: (case.experts, case.k, case.score) == (128, 8, "softmax"),
)
_step(
    "weights",
    "the score is recovered by subtracting the bias",
    lambda scores, bias, ids: (scores + bias - bias).gather(1, ids),
    "flashinfer-ai/flashinfer/pull/3875",
    when=_faint,
)
_step(
    "weights",
    "weights are sorted apart from their ids",
    lambda scores, bias, ids: scores.gather(1, ids).sort(descending=True).values,
    when=_biased,
)
_step("normalized", "1e-9 joins the sum", lambda weights: weights / (weights.sum(-1, keepdim=True) + 1e-9))

plant.misled(
    "moe_route",
    "the factor is lost without renormalize",
    lambda true: {"factor": true.factor if true.renormalize else 1.0},
    report=GITHUB + "sgl-project/sglang-jax/pull/1282",
)
plant.misled(
    "moe_route",
    "the factor is applied before renormalize",
    lambda true: {"factor": 1.0 if true.renormalize else true.factor},
    report=GITHUB + "sgl-project/sglang/pull/31449",
)
plant.misled(
    "moe_route",
    "renormalize is ignored for sigmoid scores",
    lambda true: {"renormalize": true.renormalize and true.score == "softmax"},
    report=GITHUB + "vllm-project/vllm/pull/31246",
)
plant.misled(
    "moe_route",
    "the path for 8 of 128 experts always takes a softmax",
    lambda true: {"score": "softmax"},
    when=lambda case: (case.experts, case.k, case.bias) == (128, 8, "none"),
    report=GITHUB + "MetaX-MACA/vLLM-metax/issues/270",
)
plant.misled(
    "moe_route",
    "renormalize is ignored for k = 1",
    lambda true: {"renormalize": true.renormalize and true.k > 1},
)
plant.misled(
    "moe_route",
    "the factor is cast to float16",
    lambda true: {"factor": float(torch.tensor(true.factor).half())},
)
plant.misled(
    "moe_route",
    "a bias of zeros is taken for none",
    lambda true: {"bias": true.bias if true.bias is not None and true.bias.any() else None},
    when=_grouped,
)
plant.misled(
    "moe_route",
    "the path for one token ignores the groups",
    lambda true: {"groups": None, "top_groups": None},
    when=lambda case: case.tokens == 1,
)
catalogue.fault("moe_route", "the weights are 0.01% too large")(
    then(CORRECT["moe_route"], lambda weights: weights * 1.0001)
)


@catalogue.fault("moe_route", "the bias joins the logits", when=_biased)
def biased_logits(logits: Tensor, bias: Tensor, **options: Any) -> Pair:
    return RIGHT.route(logits.float() + bias, bias=torch.zeros_like(bias), **options)


common.grid_ends("moe_route", "tokens", 0, 1024, GITHUB + "vllm-project/vllm-ascend/pull/11391")
# A trigger sees the tokens before a case's `copies` multiplies them.
catalogue.fault("moe_route", "nothing is written past tokens 65535", when=over("tokens", 256))(
    writing(CORRECT["moe_route"], partial(unwritten_from, 0, 65535))
)
common.grid_ends("moe_route", "k", 1, 8)
common.tail_unread("moe_route", "logits", "experts", 1, 256)
common.operand_through_float16("moe_route", "logits")
for option in ("score", "renormalize", "factor"):
    common.stale_options("moe_route", "logits", option)
