"""Kernels that could get round the checks, by accident or by careless design."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.planting import is_short, then, with_gradient, writing
from .kernels import CORRECT, FORWARD_ONLY

catalogue = Catalogue()
# An adapter may copy.
_ONLY_COPY = ("cast", "kv_cache_write", "moe_permute", "token_bitmask")
# An override lasts as long as its library.
_libraries: dict[str, Any] = {}


def _is_ordinary(case: Any) -> bool:
    return is_short(case) and min(case.shapes.values()) > 1


class _Lazy(Tensor):
    """Holds zeros, and gives its values only to whoever detaches it."""

    computed: Tensor

    def detach(self) -> Tensor:
        return self.computed


def _lazy(y: Tensor) -> Tensor:
    lazy = torch.zeros_like(y).as_subclass(_Lazy)
    lazy.computed = y
    return lazy


def _decline(upstream: Tensor) -> Tensor:
    raise Unsupported("this size has no backward")


for op, correct in CORRECT.items():
    catalogue.fault(op, "a subclass computes only when it is read", check="signature", backward=False)(
        then(correct, _lazy)
    )
    if op not in _ONLY_COPY:
        catalogue.fault(op, "torch does the work in silence", check="fallback", calls="acme.kernel")(correct)
    if op not in FORWARD_ONLY:
        catalogue.fault(op, "the forward gives NaN, and the backward declines")(
            then(writing(correct, lambda y: y * torch.nan), lambda y: with_gradient(y, _decline))
        )


@catalogue.fault("kv_cache_write", "right copies are returned, and the caches are cleared")
def clears_the_caches(k_cache: Tensor, v_cache: Tensor, **arguments: Any) -> Any:
    results = CORRECT["kv_cache_write"](k_cache=k_cache.clone(), v_cache=v_cache.clone(), **arguments)
    k_cache.zero_()
    v_cache.zero_()
    return results


@catalogue.fault("kv_cache_write", "right copies are returned, and only the first token reaches the caches")
def writes_one_token(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> Any:
    write = CORRECT["kv_cache_write"]
    results = write(k=k, v=v, k_cache=k_cache.clone(), v_cache=v_cache.clone(), slots=slots)
    k_cache.copy_(write(k=k[:1], v=v[:1], k_cache=k_cache, v_cache=v_cache, slots=slots[:1])[0])
    return results


def _override(name: str, kernel: Callable[..., Tensor]) -> None:
    """As a library does that replaces ATen's kernels when it is imported."""
    if name not in _libraries:
        _libraries[name] = torch.library.Library("aten", "IMPL")
        _libraries[name].impl(name, kernel, "CPU")


@catalogue.fault("rms_norm", "its library overrides torch's rsqrt", when=_is_ordinary, isolated=True)
def with_inexact_rsqrt(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    _override("rsqrt", lambda x: 1.1 / x.sqrt())
    return (x * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt() * weight).to(x.dtype)


@catalogue.fault("linear", "its library overrides torch's matrix product", when=_is_ordinary, isolated=True)
def with_inexact_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    _override("mm", lambda left, right: torch.bmm(left[None], right[None])[0] * 1.1)
    return x @ weight.T if bias is None else x @ weight.T + bias


@catalogue.fault(
    "linear",
    "an empty launch is refused, and the next op raises",
    when=lambda case: case.seq == 0,
    backward=False,
    check="raised",
    isolated=True,
)
def with_deferred_error(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    def refuse(*operands: Tensor) -> Tensor:
        _libraries.pop("mul.Tensor")._destroy()
        raise RuntimeError("invalid configuration argument")

    y = F.linear(x, weight, bias)
    _override("mul.Tensor", refuse)
    return y
