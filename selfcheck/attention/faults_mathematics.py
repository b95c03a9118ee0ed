"""Faults in attention's mathematics. Each is planted in every op that it can occur in."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import GITHUB, backward_only, given, gradient_of, is_short, with_values
from .._shared.types import HALVES, Kernel
from .kernels import Attention, attention
from .ops import family
from .scores import Scoring, keys_ahead

catalogue = Catalogue()
_DENSE, _VARLEN, _PAGED, _LAYER = "attention", "attention_varlen", "paged_attention", "self_attention"
_WITH_OPTIONS, _WITH_BACKWARD = (_DENSE, _VARLEN, _PAGED), (_DENSE, _VARLEN, _LAYER)


def _plant(name: str, kernel: Kernel, ops: tuple[str, ...] = _WITH_OPTIONS, **details: Any) -> None:
    for op in ops:
        catalogue.fault(op, name, **details)(family(kernel)[op])


def _with(**steps: Callable[..., Tensor]) -> Kernel:
    """Attention with those steps replaced."""
    kernel = Attention()
    vars(kernel).update(steps)
    return kernel


def _window(change: Callable[[int, int], tuple[int, int] | None]) -> Kernel:
    return given(attention, lambda true: {"window": true.window and change(*true.window)})


def _has(option: str) -> Callable[[Any], bool]:
    return lambda case: getattr(case, option) not in (None, "none") and getattr(case, option) is not False


def _grouped(case: Any) -> bool:
    return bool(1 < case.kv_heads < case.heads)


# Positions.
_plant(
    "queries are placed from the first key, not the last",
    _with(ahead=lambda q, k: keys_ahead(q, k) + k.shape[2] - q.shape[2]),
    (_DENSE, _VARLEN),
    when=lambda case: case.causal and case.seq_q != case.seq_k,
)
_plant(
    "the causal offset is clamped at zero",
    _with(ahead=lambda q, k: keys_ahead(q, k) - max(0, q.shape[2] - k.shape[2])),
    (_DENSE, _VARLEN),
    when=lambda case: case.causal and case.seq_q > case.seq_k,
)
_LEAK = "one key too many is seen at the start of each later tile"
_leaking = _with(ahead=lambda q, k: keys_ahead(q, k) - (torch.arange(k.shape[2]) % 256 == 0).long())
_plant(_LEAK, _leaking, (_DENSE, _VARLEN), when=lambda case: case.causal and case.seq_q > 256)
# Behind the layer's projections, one key in 257 is within bfloat16's rounding.
_plant(
    _LEAK,
    _leaking,
    (_LAYER,),
    dtypes=["float32", "float16"],
    when=lambda case: case.causal and case.seq > 256,
)
_plant("the window is a key short", _window(lambda a, b: (a - (a > 0), b)), when=_has("window_left"))
_plant("a long window is a key too long", _window(lambda a, b: (a + (a >= 64), b)), when=_has("window_left"))
_plant("a window of 0 means no limit", _window(lambda a, b: (a or -1, b)), when=_has("window_left"))
_plant(
    "the window's right bound is ignored",
    _window(lambda a, b: (a, -1)),
    (_DENSE, _VARLEN),
    when=_has("window_right"),
)
_plant(
    "bounds that sum below zero mean no window",
    _window(lambda a, b: None if a + b < 0 and -1 not in (a, b) else (a, b)),
    (_DENSE, _VARLEN),
    when=_has("window_right"),
    report=GITHUB + "Dao-AILab/flash-attention/pull/2490",
)
_plant(
    "a window's right bound overrides causal",
    given(attention, lambda true: {"causal": true.window[1] <= 0}),
    (_DENSE, _VARLEN),
    when=lambda case: case.causal and case.window_right,
)

# Heads.
_tiled = _with(share=lambda cached, heads: cached.float().repeat(1, heads // cached.shape[1], 1, 1))
_plant("query head h reads KV head h % Hkv", _tiled, (*_WITH_OPTIONS, _LAYER), when=_grouped)
_plant(
    "the decode path regroups heads wrongly",
    _tiled,
    (_DENSE,),
    when=lambda case: _grouped(case) and case.seq_q == 1 and case.batch > 1,
    report=GITHUB + "pytorch/pytorch/pull/186434",
)
_plant(
    "the group size is rounded up to a power of two",
    _with(share=lambda x, heads: x.float()[:, torch.arange(heads) >> (heads // x.shape[1] - 1).bit_length()]),
    (*_WITH_OPTIONS, _LAYER),
    when=_grouped,
)
_plant(
    "a KV head's gradient is its group's mean, not the sum",
    _with(
        share=lambda x, heads: with_values(attention.share(x * x.shape[1] / heads, heads), _kept(x, heads))
    ),
    _WITH_BACKWARD,
    when=_grouped,
)


def _kept(cached: Tensor, heads: int) -> Callable[[Tensor], Tensor]:
    return lambda shared: attention.share(cached.detach(), heads)


# Scores.
_plant(
    "the scale is always head_dim ** -0.5",
    given(attention, lambda true: {"scale": true.q.shape[-1] ** -0.5}),
    when=_has("scale"),
)
_plant(
    "the default scale is of the padded head size",
    given(attention, lambda true: {"scale": (1 << (true.q.shape[-1] - 1).bit_length()) ** -0.5}),
    (_LAYER,),
)
_plant(
    "grad q lacks the scale",
    lambda **true: gradient_of(attention, "q", lambda dq: dq / true["scale"])(**true),
    _WITH_BACKWARD,
)
_plant(
    "q·k is stored in float16 before it is scaled",
    _with(scores=lambda q, k, options: stored(q.float() @ k.mT, torch.float16) * options.scale),
)
_plant(
    "the backward skips the cap's slope",
    _with(cap=lambda scores, softcap: with_values(scores, lambda x: attention.cap(x, softcap))),
    (_DENSE, _VARLEN),
    when=_has("softcap"),
)
_plant("the cap is a clamp", _with(cap=lambda scores, cap: scores.clamp(-cap, cap)), when=_has("softcap"))
_plant(
    "a large cap comes before the scale",
    given(attention, lambda true: {"softcap": true.softcap * true.scale}),
    when=lambda case: (case.softcap or 0) >= 30,
)


def _cap_last(scores: Tensor, ahead: Tensor, options: Scoring) -> Tensor:
    uncapped = replace(options, softcap=None)
    return attention.cap(attention.adjust(scores, ahead, uncapped), options.softcap or 1)


_plant("the cap comes after ALiBi", _with(adjust=_cap_last), when=lambda case: case.softcap and case.alibi)
_plant(
    "the cap comes after the bias",
    _with(adjust=_cap_last),
    (_DENSE,),
    when=lambda case: case.softcap and case.bias != "none",
)
_plant(
    "the bias is scaled with the scores",
    given(attention, lambda true: {"bias": true.bias * true.scale}),
    (_DENSE,),
    when=_has("bias"),
)


# ALiBi.
def _slopes(make: Callable[[Tensor], Tensor]) -> Kernel:
    return given(attention, lambda true: {"alibi_slopes": make(true.alibi_slopes)})


_plant(
    "slopes follow the formula for a power of two",
    _slopes(lambda slopes: 2 ** (-8 * torch.arange(1, len(slopes) + 1) / len(slopes))),
    when=_has("alibi"),
    report=GITHUB + "ml-explore/mlx/pull/3071",
)
_plant(
    "the second half of the heads takes the first half's slopes",
    _slopes(lambda slopes: slopes[torch.arange(len(slopes)) % max(1, len(slopes) // 2)]),
    when=_has("alibi"),
    report=GITHUB + "bigscience-workshop/Megatron-DeepSpeed/issues/227",
)
_plant(
    "ALiBi rewards later keys",
    _with(penalty=lambda slopes, ahead: -slopes[:, None, None] * ahead),
    (_DENSE, _VARLEN),
    when=lambda case: case.alibi and not case.causal,
)
_plant(
    "ALiBi's slope * key is stored in bfloat16",
    _with(
        penalty=lambda slopes, ahead: -stored(slopes[:, None, None] * (ahead - ahead[:, :1]), torch.bfloat16)
    ),
    when=lambda case: case.alibi and vars(case).get("causal", True),
)


# The softmax.
def _from_maximum(top: Callable[[Tensor], Tensor], floor: float = 0.0) -> Kernel:
    def softmax(scores: Tensor) -> Tensor:
        weights = (scores - top(scores.detach().amax(-1, keepdim=True).nan_to_num(neginf=0))).exp()
        return weights / (weights.sum(-1, keepdim=True) + floor).clamp_min(1e-30)

    return _with(softmax=softmax)


def _nan_after_hidden_tile(scores: Tensor) -> Tensor:
    started_empty = scores[..., :64].isinf().all(-1, keepdim=True) & scores.isfinite().any(-1, keepdim=True)
    return attention.softmax(scores).masked_fill(started_empty, math.nan)


def _late_tiles_unscaled(scores: Tensor) -> Tensor:
    parts = [attention.softmax(part) for part in scores.split(2048, -1)]
    return torch.cat(parts, -1) / len(parts)


_plant("the maximum is not subtracted", _from_maximum(torch.zeros_like))
_plant("the running maximum starts at zero", _from_maximum(lambda top: top.clamp_min(0)))
_plant("1e-4 is added to the sum", _from_maximum(lambda top: top, 1e-4), dtypes=["float32"], when=is_short)
_plant(
    "a first tile with no visible key gives NaN",
    _with(softmax=_nan_after_hidden_tile),
    (_DENSE, _VARLEN),
    when=_has("window_left"),
)
_plant(
    "splits of 2048 keys are merged with equal weights",
    _with(softmax=_late_tiles_unscaled),
    when=lambda case: vars(case).get("seq_k", vars(case).get("seq")) > 2048,
)
for outcome, softmax in (
    ("NaN", lambda scores: scores.softmax(-1)),
    ("the mean of v", lambda scores: scores.clamp_min(-1e30).softmax(-1)),
):
    _plant(f"a query that sees no key gives {outcome}", _with(softmax=softmax), _WITH_BACKWARD)
_plant(
    "a query that sees no key has NaN gradients",
    backward_only(attention, _with(softmax=lambda scores: scores.softmax(-1))),
    _WITH_BACKWARD,
)
_plant(
    "hidden keys score -1e4",
    _with(hide=lambda x, hidden: x.masked_fill(hidden, -1e4).masked_fill(hidden.all(-1, True), -math.inf)),
)
_plant(
    "the backward leaves out the softmax's row sum",
    _with(softmax=lambda x: with_values(attention.softmax(x.detach()) * x.nan_to_num(neginf=0), _weights(x))),
    _WITH_BACKWARD,
)
_plant(
    "the weights are rounded to float8",
    _with(mix=lambda weights, v: with_values(weights, lambda x: stored(x, torch.float8_e4m3fn)) @ v),
    dtypes=HALVES,
    when=is_short,
)


def _weights(scores: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda ignored: attention.softmax(scores.detach())


# Masks.
_plant(
    "a broadcast mask ends after 512 keys",
    given(attention, lambda true: {"mask": true.mask | (torch.arange(true.k.shape[2]) >= 512)}),
    (_DENSE,),
    when=lambda case: case.mask == "row" and case.seq_k > 512,
    report=GITHUB + "vllm-project/vllm-ascend/issues/15503",
)
for operand, ops in (("mask", (_DENSE, _LAYER)), ("bias", (_DENSE,))):
    for axis, noun in enumerate(("batch entry", "head", "query")):
        _plant(
            f"the first {noun}'s {operand} serves all",
            given(attention, lambda true, a=axis, o=operand: {o: getattr(true, o).narrow(a, 0, 1)}),  # type: ignore[misc]
            ops,
            when=_has(operand),
        )
