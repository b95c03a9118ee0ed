"""Subtle faults, each planted in one ATen op through torch.library, as a vendor's kernel would replace it."""

import itertools
import warnings
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F


class Fault(NamedTuple):
    what: str
    op: str
    workload: str
    kernel: object
    """Takes torch's own kernel, and then the op's arguments."""
    dtype: torch.dtype = torch.float32


@contextmanager
def planted(fault):
    own = torch.library.get_kernel(f"aten::{fault.op}", "CPU")
    right = partial(own.call_boxed, torch._C.DispatchKeySet(torch.DispatchKey.CPU))
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):
            library.impl(fault.op, partial(fault.kernel, right), "CPU")
        yield


def _cut(x, bits):
    """With that many of its last bits cleared."""
    return (x.view(torch.int32) >> bits << bits).view(torch.float32)


def _loses_the_last_term(right, a, b):
    return right(a[:, :-1], b[:-1]) if a.shape[1] % 16 else right(a, b)


def _late(right, x, calls=itertools.count()):  # noqa: B008
    return right(x) * (1.001 if next(calls) >= 45 else 1)


def _one_long_context(right, q, k, v, *args, **options):
    if k.shape[2] == 29:
        options["scale"] = 1.01 * q.shape[-1] ** -0.5
    return right(q, k, v, *args, **options)


def _ignores_strides(right, x):
    return right(x.as_strided(x.shape, torch.empty(x.shape).stride()))


def _unbiased(right, x, shape, weight, bias, eps):
    y, mean, rstd = right(x, shape, weight, bias, eps)
    return (y - bias) * (1 - 1 / shape[0]) ** 0.5 + bias, mean, rstd


def _forgets_a_row(right, upstream, x, *rest):
    of_x, of_weight, of_bias = right(upstream, x, *rest)
    return of_x, of_weight, of_bias - upstream[-1, 0]


def _last_write_wins(right, upstream, ids, rows, *_):
    width = upstream.shape[-1]
    return upstream.new_zeros(rows, width).index_copy_(0, ids.flatten(), upstream.reshape(-1, width))


def _misses_the_last(right, x, k, *args):
    x = x.clone()
    x[..., -1] = x.amin(-1)
    return right(x, k, *args)


def _repeats_the_border(right, x, weight, bias, stride, padding, *rest):
    padded = F.pad(x, (padding[1], padding[1], 0, 0), "replicate") if padding[1] else x
    return right(padded, weight, bias, stride, [padding[0], 0], *rest)


def _biased_running_variance(right, x, weight, bias, mean, variance, training, momentum, eps):
    results = right(x, weight, bias, mean, variance, training, momentum, eps)
    if training:
        variance.sub_(momentum * x.var((0, 2, 3)) / x[:, 0].numel())
    return results


def _shifted_gradient(right, upstream, x, *rest):
    gradient = right(upstream, x, *rest)
    gradient[..., -1] = 0
    return gradient


def _skips_the_last_tensor(right, params, first, second, values):
    return right(params[:-1], first[:-1], second[:-1], values[:-1])


FAULTS = (
    Fault("products in TF32", "mm", "llama", lambda right, a, b: right(_cut(a, 13), _cut(b, 13))),
    Fault(
        "the last term lost, unless 16 divides their count",
        "mm",
        "llama",
        _loses_the_last_term,
        torch.bfloat16,
    ),
    Fault(
        "the bias rounded to bfloat16",
        "addmm",
        "gpt2",
        lambda right, c, a, b: right((c + 0.01).bfloat16().float() - 0.01, a, b),
    ),
    Fault("a fast sigmoid", "silu", "generation", lambda right, x: x * torch.sigmoid(_cut(x, 10))),
    Fault(
        "cut off, not rounded",
        "silu",
        "llama",
        lambda right, x: _cut(right(x.float()), 16).to(x.dtype),
        torch.bfloat16,
    ),
    Fault("0.1% too large, from its 46th call on", "rsqrt", "llama", _late),
    Fault(
        "the scale 1% off, with 29 keys only",
        "_scaled_dot_product_flash_attention_for_cpu",
        "llama",
        _one_long_context,
    ),
    Fault("strides ignored", "neg", "llama", _ignores_strides),
    Fault("the angle in float16", "cos", "llama", lambda right, x: right(x.half().float())),
    Fault("a sum with 1e-4 added", "_softmax", "gpt2", lambda right, *args: right(*args) / 1.0001),
    Fault("the unbiased variance", "native_layer_norm", "gpt2", _unbiased),
    Fault("the bias's gradient lacks a row", "native_layer_norm_backward", "gpt2", _forgets_a_row),
    Fault(
        "the slope of the sigmoid alone",
        "silu_backward",
        "hybrid",
        lambda right, g, x: right(g, x).where(x.abs() < 0.3, g * x.sigmoid()),
    ),
    Fault("repeated ids do not add up", "embedding_dense_backward", "experts", _last_write_wins),
    Fault("the last candidate is never picked", "topk", "experts", _misses_the_last),
    Fault(
        "the running sum in float16",
        "cumsum",
        "hybrid",
        lambda right, x, *args, **options: (
            right(x, *args, **options).half().to(x.dtype)
            if x.is_floating_point()
            else right(x, *args, **options)
        ),
    ),
    Fault("the padding repeats the border", "convolution", "small_vision", _repeats_the_border),
    Fault("the running variance is biased", "native_batch_norm", "small_vision", _biased_running_variance),
    Fault(
        "no gradient in the last column",
        "max_pool2d_with_indices_backward",
        "small_vision",
        _shifted_gradient,
    ),
    Fault(
        "the optimiser skips the last tensor", "_foreach_addcdiv_.ScalarList", "llama", _skips_the_last_tensor
    ),
    Fault(
        "a step 1% too long, inside torch's foreach kernel",
        "addcdiv_",
        "llama",
        lambda right, p, m, d, value=1: right(p, m, d, value=value * 1.01),
    ),
)
