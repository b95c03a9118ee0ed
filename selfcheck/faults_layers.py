"""Faults in the mathematics of positions, feed-forward layers, norms and the loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _layers
from ._arithmetic import Arithmetic, stored
from ._planting import (
    CORRECT,
    GITHUB,
    HALVES,
    backward_only,
    given,
    gradient_of,
    is_short,
    then,
    with_gradient,
)

catalogue = Catalogue()
Change = Callable[[Any], dict[str, Any]]


def _misled(op: str, name: str, change: Change, **details: Any) -> None:
    catalogue.fault(op, name, **details)(given(CORRECT[op], change))


def _backward_misled(op: str, name: str, change: Change, **details: Any) -> None:
    catalogue.fault(op, name, **details)(backward_only(CORRECT[op], given(CORRECT[op], change)))


# Rotary positions.
_backward_misled(
    "rope",
    "the backward turns forwards again",
    lambda true: {"sin": -true.sin},
    report=GITHUB + "liodon-ai/torchembed/issues/2",
)
_backward_misled("rope", "the backward ignores interleaved", lambda true: {"interleaved": False})
_misled("rope", "the first batch entry's table serves all", lambda x: {"cos": x.cos[:1], "sin": x.sin[:1]})
_misled(
    "rope",
    "interleaved is ignored where only some channels turn",
    lambda true: {"interleaved": False},
    when=lambda case: case.rotary_dim < case.head_dim,
    report=GITHUB + "vllm-project/vllm-ascend/pull/6310",
)
_misled(
    "rope",
    "the tables are stored in bfloat16",
    lambda true: {"cos": true.cos.bfloat16(), "sin": true.sin.bfloat16()},
    dtypes=["float32", "float16"],
    when=is_short,
)


@catalogue.fault("rope", "the channels that pass through get no gradient")
def _passing_channels_dropped(**true: Any) -> Any:
    turning = torch.arange(true["x"].shape[-1]) < 2 * true["cos"].shape[-1]
    return gradient_of(_layers.rope, "x", lambda dx: dx * turning)(**true)


def _table(name: str, angles: Callable[[Tensor, Tensor, torch.dtype], Tensor], **details: Any) -> None:
    @catalogue.fault("rope_table", name, **details)
    def kernel(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return _layers.table(angles(positions[:, None], _layers.frequencies(dim, base), dtype), dtype)


_table("positions are stored in the dtype", lambda p, f, dtype: stored(p, dtype) * f, dtypes=HALVES)
_table("frequencies are stored in the dtype", lambda p, f, dtype: p * stored(f, dtype), dtypes=HALVES)
_table("positions are held in 16 bits", lambda p, f, dtype: p.short() * f)
_table("the outer product runs in TF32", lambda p, f, dtype: stored(p / 64, torch.float16) * 64 * f)
_table(
    "positions are taken to be consecutive", lambda p, f, dtype: (p[:1] + torch.arange(len(p))[:, None]) * f
)
_misled("rope_table", "the base is always 10000", lambda true: {"base": 10000.0})

# Feed-forward layers. In 16 bits the two GELUs differ by less than a rounding.
for op, option in (("activation", "kind"), ("ffn", "activation")):
    for kind, other in (("gelu", "gelu_tanh"), ("gelu_tanh", "gelu")):
        swap: Change = partial(lambda changed, true: changed, {option: other})
        details: dict[str, Any] = {
            "dtypes": ["float32"],
            "when": lambda case, option=option, kind=kind: getattr(case, option) == kind and is_short(case),
        }
        _misled(op, f"{other} stands in for {kind}", swap, **details)
        _backward_misled(op, f"the backward of {other} stands in for that of {kind}", swap, **details)
_misled(
    "activation",
    "the halves are swapped for GELU",
    lambda true: {"x": true.x.roll(true.x.shape[-1] // 2, -1)},
    when=lambda case: case.gated and case.kind == "gelu",
)
_misled("activation", "x is clamped at 20", lambda true: {"x": true.x.clamp_max(20)})
_misled(
    "ffn",
    "the gate is activated instead",
    lambda true: {"up_weight": true.gate_weight, "gate_weight": true.up_weight},
    when=lambda case: case.gated,
)
_misled(
    "ffn",
    "the gate's bias is dropped where up has none",
    lambda true: {"gate_bias": None},
    when=lambda case: case.gated and case.gate_bias and not case.up_bias,
)
_misled(
    "ffn",
    "each split of a long sum adds the bias",
    lambda true: {"down_bias": true.down_bias * 2},
    when=lambda case: case.down_bias and case.inter > 4096,
)
_misled(
    "linear",
    "each split of a long sum adds the bias",
    lambda true: {"bias": true.bias * 2},
    when=lambda case: case.bias and case.in_features > 4096,
)


@catalogue.fault(
    "ffn",
    "grad x lacks the gate's share",
    dtypes=HALVES,
    when=lambda case: case.gated,
    report=GITHUB + "linkedin/Liger-Kernel/pull/1435",
)
def _gate_share_lost(**true: Any) -> Tensor:
    def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _layers.linear(x.detach() if weight is true["gate_weight"] else x, weight, bias)

    return _layers.ffn(**true, project=project)


catalogue.fault(
    "linear",
    "with no bias, fresh memory is multiplied by zero",
    when=lambda case: not case.bias,
    report=GITHUB + "pytorch/pytorch/issues/187521",
)(then(_layers.linear, lambda y: y + 0 * torch.empty_like(y)))


@catalogue.fault("self_attention", "out_bias is added as well as returned")
def _bias_added(**true: Any) -> tuple[Tensor, Tensor]:
    y, bias = CORRECT["self_attention"](**true)
    return y + bias, bias


# Norms.
class EpsOutside(Arithmetic):
    def rsqrt(self, x: Tensor) -> Tensor:
        return 1 / (x.sqrt() + 1e-6)


class PaddedWidth(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x, axis) * (x.shape[-1] / (x.shape[-1] + -x.shape[-1] % 8) if axis == -1 else 1)


class Unbiased(Arithmetic):
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.mean(-1, keepdim=True), x.var(-1, keepdim=True)


for op in ("add_rms_norm", "layer_norm", "rms_norm"):
    catalogue.fault(op, "eps is added outside the root")(
        given(CORRECT[op], lambda true: {"eps": 0, "ops": EpsOutside()})
    )
    catalogue.fault(op, "the mean is over the padded width")(partial(CORRECT[op], ops=PaddedWidth()))
    _misled(op, "eps is always 1e-6", lambda true: {"eps": 1e-6})
    _misled(op, "eps is stored in float16", lambda true: {"eps": float(torch.tensor(true.eps).half())})
    _backward_misled(op, "the backward leaves eps out", lambda true: {"eps": 1e-30})
catalogue.fault("layer_norm", "the variance is unbiased", when=lambda case: case.hidden >= 32)(
    partial(_layers.layer_norm, ops=Unbiased())
)


@catalogue.fault("add_rms_norm", "the sum's own upstream gradient is dropped")
def _sum_without_gradient(**true: Any) -> tuple[Tensor, Tensor]:
    y, total = _layers.add_rms_norm(**true)
    return y, with_gradient(total, torch.zeros_like)


# Softmax and the loss.
def _softmax(
    name: str, normalise: Callable[[Tensor], Tensor], hide: float = -math.inf, **details: Any
) -> None:
    @catalogue.fault("softmax", name, **details)
    def softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
        scores = x.float() * scale
        return normalise(scores if mask is None else scores.masked_fill(~mask, hide)).exp().to(x.dtype)

    if hide == -math.inf:

        @catalogue.fault("cross_entropy", name, when=lambda case: not case.label_smoothing, **details)
        def loss(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
            return F.nll_loss(normalise(logits.float()), target, ignore_index=ignore_index, reduction="none")


def _from(top: Tensor, x: Tensor) -> Tensor:
    return x - top.detach() - (x - top.detach()).exp().sum(-1, keepdim=True).log()


_softmax("the maximum starts at zero", lambda x: _from(x.amax(-1, keepdim=True).clamp_min(0), x))
_softmax("the maximum starts at -1e4", lambda x: _from(x.amax(-1, keepdim=True).clamp_min(-1e4), x))
_softmax("the maximum is of the first 1024 entries", lambda x: _from(x[..., :1024].amax(-1, keepdim=True), x))
_softmax(
    "a first tile of -inf gives NaN", lambda x: x.log_softmax(-1) + 0 * x[..., :2048].amax(-1, keepdim=True)
)
_softmax(
    "the log of the sum is absorbed by a huge maximum",
    lambda x: x - x.logsumexp(-1, keepdim=True),
    dtypes=["float32", "bfloat16"],
    report=GITHUB + "pytorch/pytorch/issues/38839",
)
_softmax("hidden entries score -1e4", lambda x: x.log_softmax(-1), hide=-1e4)


def _smoothing(case: Any) -> bool:
    return bool(case.label_smoothing)


_misled(
    "cross_entropy",
    "smoothing is spread over the other classes only",
    lambda true: {
        "label_smoothing": true.label_smoothing * true.logits.shape[1] / (true.logits.shape[1] - 1)
    },
    when=lambda case: _smoothing(case) and case.vocab > 1,
)
_backward_misled("cross_entropy", "the backward ignores smoothing", lambda true: {"label_smoothing": 0.0})
_backward_misled(
    "cross_entropy",
    "ignored rows get a gradient",
    lambda true: {"target": true.target.clamp(0, true.logits.shape[1] - 1), "ignore_index": -100},
)
_misled(
    "cross_entropy",
    "only a negative index is ignored",
    lambda true: {"ignore_index": -100},
    when=lambda case: 0 <= case.ignore_index < case.vocab,
)
_misled(
    "cross_entropy",
    "targets are held in 16 bits",
    lambda true: {"target": true.target.where(true.target < 0, true.target % 65536)},
    when=lambda case: case.vocab > 65536,
)
catalogue.fault("cross_entropy", "the loss is stored in the logits' dtype", dtypes=HALVES, when=is_short)(
    lambda **true: stored(_layers.cross_entropy(**true), true["logits"].dtype)
)
catalogue.fault("cross_entropy", "the first row's upstream gradient serves all")(
    then(_layers.cross_entropy, lambda loss: with_gradient(loss, lambda dy: dy[:1].expand_as(dy)))
)


@catalogue.fault(
    "cross_entropy",
    "smoothing takes the mean of half the vocabulary",
    when=_smoothing,
    report=GITHUB + "NVIDIA/Megatron-LM/issues/737",
)
def _smoothed_by_shard(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    shard = logits.float().log_softmax(-1).chunk(2, -1)[0]
    loss = torch.lerp(_layers.cross_entropy(logits, target, ignore_index), -shard.mean(-1), label_smoothing)
    return loss * (target != ignore_index)
