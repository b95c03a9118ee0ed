"""Faults in the clamped SwiGLU and the squared ReLU."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.added_options import OptionFaults, Trigger
from .._shared.planting import with_values
from .activations import activation

catalogue = Catalogue()
plant = OptionFaults(catalogue, "activation", activation)
_OFF: dict[str, Any] = {"limit": None, "alpha": 1.0, "offset": 0.0, "squared": False}
_PATHS: dict[str, Trigger] = {
    "for one row": lambda case: case.batch * case.seq == 1,
    "past 1024 rows": lambda case: case.batch * case.seq > 1024,
    "past 8192 channels": lambda case: case.hidden > 8192,
    "off the vector width": lambda case: case.hidden > 8 and case.hidden % 8,
    "for a strided x": lambda case: "x" in case.layouts,
}


def _with(*options: str, path: Trigger = lambda case: True) -> Trigger:
    return lambda case: all(getattr(case, option) for option in options) and path(case)


for option, off in _OFF.items():
    plant.fixed(f"{option} is ignored", {option: off}, _with(option))
    plant.fixed_in_backward(f"the backward ignores {option}", {option: off}, _with(option))
    plant.stale(option, "x", _with(option))
    for where, path in _PATHS.items():
        plant.fixed(f"{option} is ignored {where}", {option: off}, _with(option, path=path))
for option, other in itertools.permutations(("limit", "alpha", "offset"), 2):
    plant.fixed(
        f"{option} is read only beside {other}",
        {option: _OFF[option]},
        _with(option, path=partial(lambda other, case: not getattr(case, other), other)),
        report="sgl-project/sglang/pull/31935" if (option, other) == ("limit", "alpha") else "",
    )
for option, constant in (("limit", 7.0), ("alpha", 1.702), ("offset", 1.0)):
    report = "" if option == "offset" else "tenstorrent/tt-metal/pull/43152"
    plant.fixed(f"{option} is always {constant:g}", {option: constant}, _with(option), report=report)
plant.misled("limit is 2% too large", lambda true: {"limit": true.limit * 1.02}, _with("limit"))
plant.misled("alpha is 2% too large", lambda true: {"alpha": true.alpha * 1.02}, _with("alpha"))
plant.misled("limit is read as an integer", lambda true: {"limit": int(true.limit)}, _with("limit"))
plant.misled(
    "the halves are taken to be interleaved",
    lambda true: {"x": torch.cat([true.x[..., ::2], true.x[..., 1::2]], -1)},
    _with("limit", "alpha", "offset"),
)


def _swish(gate: Tensor, alpha: float) -> Tensor:
    return gate * (alpha * gate).sigmoid()


def _swiglu(name: str, formula: Callable[..., Tensor], *options: str) -> None:
    """`formula(g, u, limit, alpha, offset)` gets the halves in float32."""

    def kernel(x: Tensor, limit: float | None, alpha: float, offset: float, **rest: Any) -> Tensor:
        return formula(*x.float().chunk(2, -1), limit or math.inf, alpha, offset).to(x.dtype)

    plant.add(name, kernel, _with(*options))


def _straight_through(x: Tensor, low: float, high: float) -> Tensor:
    return with_values(x, lambda x: x.clamp(low, high))


_CLAMPS: dict[str, Callable[..., Tensor]] = {
    "the gate is clamped from below too": lambda g, u, m, a, b: (
        _swish(g.clamp(-m, m), a) * (u.clamp(-m, m) + b)
    ),
    "up is clamped from above only": lambda g, u, m, a, b: _swish(g.clamp_max(m), a) * (u.clamp_max(m) + b),
    "the gate is clamped after its activation": lambda g, u, m, a, b: (
        _swish(g, a).clamp_max(m) * (u.clamp(-m, m) + b)
    ),
    "the product is clamped instead": lambda g, u, m, a, b: (_swish(g, a) * (u + b)).clamp(-m, m),
    "a clamped gate still gets a gradient": lambda g, u, m, a, b: (
        _swish(_straight_through(g, -math.inf, m), a) * (u.clamp(-m, m) + b)
    ),
    "up gets a gradient below -limit": lambda g, u, m, a, b: (
        _swish(g.clamp_max(m), a) * (_straight_through(u.clamp_max(m), -m, m) + b)
    ),
}
for name, formula in _CLAMPS.items():
    _swiglu(name, formula, "limit")
_swiglu(
    "the offset is added before the clamp",
    lambda g, u, m, a, b: _swish(g.clamp_max(m), a) * (u + b).clamp(-m, m),
    "limit",
    "offset",
)
_swiglu(
    "alpha scales the gate outside the sigmoid too",
    lambda g, u, m, a, b: _swish(a * g.clamp_max(m), 1) * (u.clamp(-m, m) + b),
    "alpha",
)
_swiglu(
    "with alpha, the sigmoid is a ratio of exponentials",
    lambda g, u, m, a, b: (
        g * (a * g).exp() / (1 + (a * g).exp()) * (u + b)
        if m == math.inf
        else _swish(g.clamp_max(m), a) * (u.clamp(-m, m) + b)
    ),
    "alpha",
)


def _square(name: str, formula: Callable[[Tensor], Tensor], gated: bool, **declared: Any) -> None:
    when = _with("squared", path=lambda case: case.gated == gated)
    plant.add(name, lambda x, **rest: formula(x.float()).to(x.dtype), when, **declared)


_square("the square comes before the ReLU", lambda x: x.square(), False)
_square("the square's slope lacks its 2", lambda x: x.relu() * x.detach(), False)
_square(
    "the square is taken in float16",
    lambda x: x.relu().half().square(),
    False,
    dtypes=["bfloat16", "float32"],
)
_square("the gated product is squared", lambda x: activation(x, "relu", True).square(), True)
