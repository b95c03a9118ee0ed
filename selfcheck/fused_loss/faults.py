"""Faults in the fused loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, backward_only, gradient_of, is_short, then, with_gradient
from .._shared.types import Pair
from .kernels import CORRECT, ChunkedLoss

OP = "linear_cross_entropy"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, right = partial(catalogue.fault, OP), CORRECT[OP]
misled, backward_misled = partial(plant.misled, OP), partial(plant.backward_misled, OP)


def has_ignored(case: Any) -> bool:
    return bool(case.ignored != "none")


def is_capped(case: Any) -> bool:
    return case.softcap is not None


def replacing(step: str, function: Callable[..., Any], **settings: Any) -> Any:
    return type("Faulty", (ChunkedLoss,), {step: staticmethod(function)})(**settings)


def _mean_of_means(counted: Tensor, rows: Tensor) -> Tensor:
    return counted[rows] / counted[rows].sum().clamp_min(1) * (len(rows) / len(counted))


def _padded_with_zeros(logits: Tensor) -> Pair:
    return logits, F.pad(logits, (0, -logits.shape[1] % 64)).logsumexp(-1, keepdim=True)


def _never_rescaled(logits: Tensor) -> Pair:
    total, top = torch.zeros(len(logits), 1), logits[:, :1]
    for block in logits.split(4096, -1):
        top = top.maximum(block.amax(-1, keepdim=True))
        total += (block - top).exp().sum(-1, keepdim=True)
    return logits - top, total.log()


def _with_running_sum(dtype: torch.dtype, losses: Tensor) -> Tensor:
    total = losses.new_zeros((), dtype=dtype)
    for loss in losses.to(dtype):
        total += loss
    return total.float()


_every_row = replacing("shares", lambda counted, rows: counted[rows] / len(counted))
fault(
    "the mean is over ignored rows too", when=has_ignored, report=GITHUB + "ROCm/TransformerEngine/pull/336"
)(_every_row)
fault("the gradients' mean is over ignored rows too", when=has_ignored)(backward_only(right, _every_row))
fault("without gradients, the mean is over ignored rows too", when=has_ignored, backward=False)(_every_row)
fault("the count is one too large")(
    replacing("shares", lambda counted, rows: counted[rows] / (counted.sum() + 1))
)
fault("the chunks' means are averaged", when=has_ignored)(replacing("shares", _mean_of_means))
fault("a chunk of ignored rows divides 0 by 0", when=has_ignored)(
    replacing("shares", lambda counted, rows: counted[rows] / counted.sum() / counted[rows].any())
)
fault("the first chunk of ignored rows ends the work", when=lambda case: case.ignored == "runs")(
    replacing(
        "shares",
        lambda counted, rows: counted[rows] / counted.sum() * counted[: rows[0] + 1][-len(rows) :].any(),
        chunks=8,
    )
)
fault("rows past 1024 are left out", when=over("tokens", 1024))(
    replacing("shares", lambda counted, rows: counted[rows] * (rows < 1024) / counted.sum())
)
fault("the last row of a long, odd batch is left out", when=over("tokens", 512, 2))(
    replacing("shares", lambda counted, rows: counted[rows] * (rows < len(counted) - 1) / counted.sum())
)
fault("the count is kept in float16", dtypes=["float16"], when=over("tokens", 60000))(
    replacing("shares", lambda counted, rows: counted[rows] / counted.sum().half())
)
fault("just the negative targets are ignored", when=has_ignored)(
    replacing("counted", lambda target, ignore_index: target >= 0)
)
fault("class 0 is ignored too")(
    replacing("counted", lambda target, ignore_index: (target != ignore_index) & (target != 0))
)
fault("ignored rows get gradients", when=has_ignored)(
    backward_only(right, replacing("shares", lambda counted, rows: torch.ones(len(rows)) / counted.sum()))
)
fault("targets pass through 16 bits", when=over("vocab", 32768))(
    replacing("hits", lambda target, vocab: target.short()[:, None] == torch.arange(vocab))
)
fault("a target in a part-filled tile is missed", when=over("vocab", 1024, 128))(
    replacing(
        "hits",
        lambda target, vocab: target.where(target < vocab // 128 * 128, -1)[:, None] == torch.arange(vocab),
    )
)

fault("the maximum is not subtracted")(replacing("normalised", lambda z: (z, z.exp().sum(-1, True).log())))
fault("the maximum starts at zero", when=lambda case: case.shift < 0)(
    replacing("normalised", lambda z: (low := z - z.amax(-1, True).relu(), low.exp().sum(-1, True).log()))
)
fault("the vocabulary's padding has logits of zero")(replacing("normalised", _padded_with_zeros))
fault("the running sum is not rescaled", when=over("vocab", 4096))(replacing("normalised", _never_rescaled))
fault("the last of many classes is left out of the sum", when=over("vocab", 4096, 8))(
    replacing("normalised", lambda z: (z, z[:, :-1].logsumexp(-1, keepdim=True)))
)
fault("probabilities under 2^-12 get no gradient", when=over("vocab", 4096))(
    replacing("slope", lambda logs, hit: F.threshold(logs.exp(), 2**-12, 0) - hit.float())
)
fault("probabilities are at least 1e-12")(
    replacing("normalised", lambda z: (z.log_softmax(-1).clamp_min(-27.6), z.new_zeros(len(z), 1)))
)

misled("the cap is lost", lambda true: {"softcap": None}, when=is_capped)
backward_misled("the backward loses the cap", lambda true: {"softcap": None}, when=is_capped)
fault("the cap's slope is left out", when=is_capped)(
    replacing("capped", lambda z, cap: (cap * (z / cap).tanh(), 1.0))
)
fault("the cap is a clamp", when=is_capped)(
    replacing("capped", lambda z, cap: (z.clamp(-cap, cap), z.abs() < cap))
)
fault("tanh is inf / inf for large logits", when=is_capped)(
    replacing(
        "capped", lambda z, cap: (cap * (t := (2 * z / cap).expm1() / ((2 * z / cap).exp() + 1)), 1 - t * t)
    )
)

fault("each chunk overwrites grad weight")(replacing("added", lambda total, part: part))
fault("losses are added up in bfloat16", when=over("tokens", 1024))(
    replacing("total", partial(_with_running_sum, torch.bfloat16))
)
fault(
    "grad weight is stored after every row", dtypes=["bfloat16"], when=lambda case: 2048 < case.tokens < 4096
)(ChunkedLoss(chunks=4096, narrow=True))
fault("the upstream gradient is taken to be 1")(
    then(right, lambda loss: with_gradient(loss, torch.ones_like))
)
fault("grad weight is 5% too large", when=is_short)(gradient_of(right, "weight", lambda dw: dw * 1.05))
fault("the loss is 5% too large", when=is_short, backward=False)(then(right, lambda loss: loss * 1.05))
fault("the loss passes through float16", dtypes=["float32"])(then(right, lambda loss: loss.half().float()))

common.tail_unread(OP, "x", "hidden", -1, 256)
common.gradient_tail_unwritten(OP, "weight", "vocab", 0, 1024)
common.gradient_tail_unwritten(OP, "x", "hidden", -1, 1024)
common.gradient_tail_unwritten(OP, "x", "tokens", 0, 256)
common.gradient_through_float16(OP, "x")
common.stale_options(OP, "x", "ignore_index")
common.stale_options(OP, "x", "softcap")
common.uncleared_gradient(OP, "weight")
