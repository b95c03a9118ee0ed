"""Faults in sinks, the log-sum-exp, a value width of its own and 8-bit caches."""

import math
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import LOG2_E, stored
from .._shared.memory import as_if_dense, read_with
from .._shared.planting import (
    GITHUB,
    Misunderstanding,
    backward_only,
    given,
    gradient_of,
    unwritten_from,
    with_values,
    writing,
    zero_tail,
)
from .._shared.types import HALVES, Change, Kernel
from .extras import WITH_EXTRAS

catalogue = Catalogue()
_DENSE, _VARLEN, _PAGED = _ALL = tuple(WITH_EXTRAS)
_WITH_BACKWARD = (_DENSE, _VARLEN)
Fault = Callable[[Kernel], Kernel]
"""From a correct kernel to a faulty one."""


def _extras_of(case: Any) -> set[str]:
    values = {name: vars(case).get(name) for name in ("sinks", "return_lse", "v_dim", "k_scale")}
    return {name for name, value in values.items() if value not in (None, False, "none")}


def _plant(
    options: str,
    name: str,
    fault: Fault,
    ops: tuple[str, ...] = _ALL,
    when: Callable[[Any], object] = lambda case: True,
    report: str = "",
    **declared: Any,
) -> None:
    """Most kernels take few of these options, so the fault meets only the cases with just those named."""
    for op in ops:
        # The correct kernel's signature, since an opt-in option reaches only a kernel that names it.
        kernel = wraps(WITH_EXTRAS[op])(fault(WITH_EXTRAS[op]))
        catalogue.fault(
            op,
            name,
            when=lambda case: _extras_of(case) == set(options.split()) and when(case),
            report=report and GITHUB + report,
            **declared,
        )(kernel)


def _misled(change: Misunderstanding) -> Fault:
    return lambda kernel: given(kernel, change)


def _keys(case: Any) -> int:
    return int(case.seq if "seq" in case.shapes else case.seq_k)


def _decodes(case: Any) -> bool:
    return bool(case.shapes.get("seq_q", 1) == 1)


def _stale(*names: str) -> dict[str, Any]:
    kept: dict[str, Tensor] = {}

    def first_seen(true: Any) -> dict[str, Tensor]:
        return {
            name: with_values(getattr(true, name), lambda x, name=name: kept.setdefault(name, x.clone()))  # type: ignore[misc]
            for name in names
        }

    return {"fault": _misled(first_seen), "when": lambda case: case.after is not None, "reset": kept.clear}


# Sinks.
def _sinks(change: Callable[[Any], Tensor]) -> Fault:
    return _misled(lambda true: {"sinks": change(true)})


def _group(true: Any) -> int:
    kv_heads = true.k_cache.shape[2] if hasattr(true, "k_cache") else true.k.shape[1]
    return int(len(true.sinks) // kv_heads)


_SINKS_LOST = _sinks(lambda true: true.sinks - math.inf)
_COUNTED_TWICE = _sinks(lambda true: true.sinks + math.log(2))
_SPLIT_KV = "ROCm/rocm-libraries/issues/12227"

_plant("sinks", "the sinks are ignored", _SINKS_LOST)
_plant(
    "sinks",
    "the sinks are lost in a decode step without splits",
    _SINKS_LOST,
    when=lambda case: _decodes(case) and 1 < _keys(case) <= 256,
    report="kekzl/imp/issues/1303",
)
_plant("sinks", "each of two splits adds the sink", _COUNTED_TWICE, when=lambda case: _keys(case) > 2048)
_plant(
    "sinks",
    "the sink counts twice where the window empties the first split",
    _COUNTED_TWICE,
    when=lambda case: case.window_left is not None and _keys(case) > case.window_left + 512,
    report=_SPLIT_KV,
)
_plant("sinks", "the sinks are scaled like scores", _sinks(lambda x: x.sinks * x.scale), report=_SPLIT_KV)
_plant("sinks", "the sinks are not turned into base 2", _sinks(lambda true: true.sinks / LOG2_E))
_plant("sinks", "the sinks are 2% too large", _sinks(lambda true: true.sinks * 1.02))
_plant("sinks", "a negative sink counts as 0", _sinks(lambda true: true.sinks.clamp_min(0)))
_plant(
    "sinks",
    "the soft cap reaches the sinks",
    _sinks(lambda true: (true.sinks / true.softcap).tanh() * true.softcap),
    when=lambda case: case.softcap,
)
_plant(
    "sinks",
    "the sinks are indexed by KV head",
    _sinks(lambda true: true.sinks[torch.arange(len(true.sinks)) // _group(true)]),
)
_plant(
    "sinks",
    "every group takes the first group's sinks",
    _sinks(lambda true: true.sinks[torch.arange(len(true.sinks)) % _group(true)]),
)
_plant(
    "sinks",
    "the heads past 32 take the first heads' sinks",
    _sinks(lambda true: true.sinks[torch.arange(len(true.sinks)) % 32]),
    when=lambda case: case.heads > 32,
)
_plant(
    "sinks",
    "the stride of sinks is ignored",
    _sinks(lambda true: with_values(true.sinks, as_if_dense)),
    when=lambda case: "sinks" in case.layouts,
)
_plant("sinks", "the first call's sinks are kept", **_stale("sinks"))
_plant(
    "sinks",
    "the backward leaves the sink out of the denominator",
    lambda kernel: backward_only(kernel, _SINKS_LOST(kernel)),
    _WITH_BACKWARD,
)


def _sink_gradient(change: Change) -> Fault:
    return lambda kernel: gradient_of(kernel, "sinks", change)


_plant("sinks", "grad sinks has the wrong sign", _sink_gradient(torch.neg), _WITH_BACKWARD)
_plant("sinks", "grad sinks stays in base 2", _sink_gradient(lambda grad: grad * LOG2_E), _WITH_BACKWARD)
_plant("sinks", "grad sinks is 2% too large", _sink_gradient(lambda grad: grad * 1.02), _WITH_BACKWARD)


# The log-sum-exp.
def _lse(change: Callable[[Tensor, Any], Tensor]) -> Fault:
    def fault(kernel: Kernel) -> Kernel:
        def changed(**arguments: Any) -> tuple[Tensor, Tensor]:
            y, lse = kernel(**arguments)
            return y, change(lse, SimpleNamespace(**arguments))

        return changed

    return fault


def _blind_rows_get(value: float) -> Fault:
    return _lse(lambda lse, true: lse.masked_fill(lse.isneginf(), value))


def _lse_misled(change: Misunderstanding) -> Fault:
    """The right result, with the log-sum-exp of other arguments."""
    return lambda kernel: _lse(lambda lse, true: given(kernel, change)(**vars(true))[1])(kernel)


def _groups_transposed(lse: Tensor, true: Any) -> Tensor:
    kv_heads = true.k_cache.shape[2] if hasattr(true, "k_cache") else true.k.shape[1]
    return torch.unflatten(lse, 1, (kv_heads, lse.shape[1] // kv_heads)).transpose(1, 2).flatten(1, 2)


_plant(
    "return_lse",
    "lse is in base 2",
    _lse(lambda lse, _: lse * LOG2_E),
    report="pytorch/pytorch/issues/181645",
)
_plant("return_lse", "the denominator in lse is 2% too large", _lse(lambda lse, _: lse + 0.02))
_plant(
    "return_lse", "lse passes through q's dtype", _lse(lambda lse, x: stored(lse, x.q.dtype)), dtypes=HALVES
)
_plant("return_lse", "a row with no key has an lse of +inf", _blind_rows_get(math.inf))
_plant("return_lse", "a row with no key has an lse of 0", _blind_rows_get(0))
_plant("return_lse", "a row with no key has a finite lse", _blind_rows_get(torch.finfo(torch.float32).min))
_plant(
    "return_lse",
    "lse is stored only if a backward follows",
    _lse(lambda lse, true: lse if true.q.requires_grad else torch.zeros_like(lse)),
    _WITH_BACKWARD,
    report="meta-pytorch/attention-gym/issues/37",
)
_plant(
    "return_lse",
    "lse is stored heads first",
    _lse(lambda lse, _: lse.T.reshape(lse.shape)),
    (_VARLEN, _PAGED),
    report="vllm-project/vllm-xpu-kernels/pull/479",
)
_plant(
    "return_lse",
    "a split decode step leaves lse in the order of its packed groups",
    _lse(_groups_transposed),
    when=lambda case: _decodes(case) and _keys(case) > 1024,
    report="vllm-project/flash-attention/pull/87",
)
_plant(
    "return_lse",
    "lse is that of the scores before the soft cap",
    _lse_misled(lambda true: {"softcap": None}),
    when=lambda case: case.softcap,
)
_plant(
    "return_lse",
    "lse lacks the share of ALiBi that is common to its row",
    _lse(lambda lse, true: lse + true.alibi_slopes[:, None] * torch.arange(lse.shape[2])),
    (_DENSE,),
    when=lambda case: case.alibi and case.causal,
)
_plant(
    "return_lse",
    "lse is the log of a sum that was not shifted",
    _lse(lambda lse, _: lse.exp().log()),
    when=lambda case: case.shift,
    dtypes=["float32", "float16"],
)
_plant("sinks return_lse", "lse leaves the sink out", _lse_misled(lambda x: {"sinks": x.sinks - math.inf}))


def _against_lse_of_keys(change: Callable[[Tensor, Tensor], Tensor]) -> Fault:
    def fault(kernel: Kernel) -> Kernel:
        return _lse(lambda lse, true: change(lse, _SINKS_LOST(kernel)(**vars(true))[1]))(kernel)

    return fault


_plant(
    "sinks return_lse",
    "a row with no key loses its sink",
    _against_lse_of_keys(lambda lse, of_keys: lse.where(of_keys.isfinite(), of_keys)),
    report="ROCm/rocm-libraries/pull/12229",
)
_plant(
    "sinks return_lse",
    "the sink is not part of the maximum, and overflows",
    _against_lse_of_keys(
        lambda lse, of_keys: lse.masked_fill((lse - of_keys).nan_to_num(0, 0) > 89, math.inf)
    ),
    when=lambda case: case.sinks == "far",
)


# A value width of its own.
def _unwritten_past(width: Callable[[Any], int]) -> Fault:
    def fault(kernel: Kernel) -> Kernel:
        def cut_short(**arguments: Any) -> Any:
            start = width(SimpleNamespace(**arguments))
            return writing(kernel, lambda y: unwritten_from(-1, start, y))(**arguments)

        return cut_short

    return fault


def _rows_as_wide_as_keys(true: Any) -> dict[str, Tensor]:
    return {"v": read_with(true.v, true.k.stride())}


for name, fault in {
    "the scale follows the values' width": _misled(
        lambda x: {"scale": x.scale * (x.q.shape[-1] / x.v_dim) ** 0.5}
    ),
    "the result ends at the keys' width": _unwritten_past(lambda true: true.q.shape[-1]),
    "the result ends at 256 channels": _unwritten_past(lambda true: 256),
    "v is read with k's strides": _misled(_rows_as_wide_as_keys),
    "q and k are read only as far as the values' width": _misled(
        lambda true: {"q": true.q[..., : true.v_dim], "k": true.k[..., : true.v_dim]}
    ),
    "the last part-filled tile of grad v stays zero": lambda kernel: gradient_of(
        kernel, "v", lambda grad: zero_tail(-1, 16, grad)
    ),
}.items():
    _plant("v_dim", name, fault, _WITH_BACKWARD)

_plant(
    "v_dim",
    "grad v is stored in the wide tiles of grad k",
    lambda kernel: gradient_of(kernel, "v", lambda grad: zero_tail(-1, 64, grad)),
    _WITH_BACKWARD,
    when=lambda case: case.head_dim >= 128 and case.v_dim % 32 == 0,
    report="Dao-AILab/flash-attention/issues/2552",
)


# 8-bit caches.
def _scales(change: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Fault:
    return _misled(lambda x: dict(zip(("k_scale", "v_scale"), change(x.k_scale, x.v_scale), strict=True)))


def _codes(change: Change) -> Fault:
    return _misled(lambda true: {name: change(getattr(true, name)) for name in ("k_cache", "v_cache")})


def _plant_fp8(name: str, fault: Fault, beside: str = "", **declared: Any) -> None:
    _plant(f"k_scale {beside}", name, fault, (_PAGED,), **declared)


_SCALES_LOST = _scales(lambda k, v: (k / k, v / v))
_plant_fp8("the scales are ignored", _SCALES_LOST, report="flashinfer-ai/flashinfer/issues/4979")
_plant_fp8(
    "the scales are lost beside return_lse",
    _SCALES_LOST,
    "return_lse",
    report="flashinfer-ai/flashinfer/issues/1023",
)
_plant_fp8("the scales are swapped", _scales(lambda k, v: (v, k)))
_plant_fp8("k_scale serves for the values too", _scales(lambda k, v: (k, k)))
_LARGER_KEYS = _scales(lambda k, v: (k * 1.02, v))
# In bfloat16 that moves the result about as far as rounding the keys and the scores may. Only lse shows it.
_plant_fp8("k_scale is 2% too large", _LARGER_KEYS, dtypes=["float32", "float16"])
_plant_fp8("k_scale is 2% too large beside return_lse", _LARGER_KEYS, "return_lse")
_plant_fp8("v_scale is 2% too large", _scales(lambda k, v: (k, v * 1.02)))
_plant_fp8("a k_scale of 1 turns both scales off", _scales(lambda k, v: (k, v.where(k != 1, 1))))
_plant_fp8(
    "the merge of the splits applies v_scale again",
    _scales(lambda k, v: (k, v * v)),
    when=lambda case: case.seq > 1024,
)
_plant_fp8(
    "the scales pass through float16",
    _scales(lambda k, v: (stored(k, torch.float16), stored(v, torch.float16))),
    dtypes=["float32", "bfloat16"],
)
_plant_fp8(
    "k_scale is applied after the soft cap",
    _misled(lambda true: {"softcap": true.softcap * float(true.k_scale)}),
    when=lambda case: case.softcap,
)
_plant_fp8(
    "k_scale reaches the slopes",
    _misled(lambda true: {"alibi_slopes": true.alibi_slopes * true.k_scale}),
    when=lambda case: case.alibi,
)
_plant_fp8("the sinks are lost beside 8-bit caches", _SINKS_LOST, "sinks", report="kekzl/imp/issues/1345")
_plant_fp8(
    "subnormal codes are read as zero", _codes(lambda codes: codes.float() * (codes.float().abs() >= 2**-6))
)
_plant_fp8("the codes past 240 are read as 240", _codes(lambda codes: codes.float().clamp(-240, 240)))
_plant_fp8(
    "at head size 512, each lane copies 8 of its 16 codes",
    _codes(lambda codes: codes.float() * (torch.arange(512) % 16 < 8)),
    when=lambda case: case.head_dim == 512,
    report="kekzl/imp/pull/1344",
)
_plant_fp8("the first call's scales are kept", **_stale("k_scale", "v_scale"))
