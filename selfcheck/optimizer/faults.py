"""Faults in AdamW."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, given, misreading, without_low_bits
from .._shared.types import HALVES, Kernel
from .kernels import CORRECT, Results, adamw, corrections, stepped

OP = "adamw"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, misled = partial(catalogue.fault, OP), partial(plant.misled, OP)


def _with(name: str, dtypes: Sequence[str] = ("float32", *HALVES), **steps: Any) -> None:
    fault(name, dtypes=dtypes)(partial(adamw, **steps))


def _without(option: str) -> Kernel:
    return given(adamw, lambda true: {option: 1e-30})


def _from(start: Callable[[int], int], wrong: Kernel) -> Kernel:
    """`wrong` from that element on, given their count."""

    def kernel(**arguments: Any) -> tuple[Tensor, ...]:
        count, shape = arguments["param"].numel(), arguments["param"].shape
        early = (torch.arange(count) < start(count)).view(shape)
        return tuple(a.where(early, b) for a, b in zip(adamw(**arguments), wrong(**arguments), strict=True))

    return kernel


def _untouched(param: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, **rest: Any) -> Results:
    return param, exp_avg, exp_avg_sq


misled("the step is counted from 2", lambda true: {"step": true.step + 1})
misled(
    "the step is one behind",
    lambda true: {"step": max(1, true.step - 1)},
    report=GITHUB + "deepspeedai/DeepSpeed/pull/8471",
)
misled("the step is kept in bfloat16", lambda true: {"step": torch.tensor(true.step).bfloat16().item()})
misled("the step wraps round at 2^16", lambda true: {"step": true.step % 65536 or 1})
misled("lr is rounded to bfloat16", lambda true: {"lr": torch.tensor(true.lr).bfloat16().item()})
misled("lr is 0.5% too large", lambda true: {"lr": true.lr * 1.005})
misled(
    "beta2 is rounded to float16", lambda true: {"beta2": min(torch.tensor(true.beta2).half().item(), 0.9999)}
)
misled("beta1 is always 0.9", lambda true: {"beta1": 0.9})
misled("a beta1 of 0 means the default", lambda true: {"beta1": true.beta1 or 0.9})
misled("a decay of 0 means the default", lambda true: {"weight_decay": true.weight_decay or 0.01})
misled("eps is at least 1e-8", lambda true: {"eps": max(true.eps, 1e-8)})
misled("eps is 1e-6 for 1e-8", lambda true: {"eps": 1e-6 if true.eps == 1e-8 else true.eps})
misled(
    "the decay is added to the gradient, as in Adam",
    lambda true: {"grad": true.grad.float() + true.weight_decay * true.param, "weight_decay": 0},
)
misled("vectors get no decay", lambda true: {"weight_decay": true.weight_decay * (true.param.dim() > 1)})
misled(
    "the first step takes the moments to be zeros",
    lambda true: {name: getattr(true, name) * (true.step > 1) for name in ("exp_avg", "exp_avg_sq")},
)

_with("there is no bias correction", corrections=lambda step, beta1, beta2: (1.0, 1.0))
_with("both corrections use beta1", corrections=lambda step, beta1, beta2: corrections(step, beta1, beta1))
_with(
    "the corrections end after 1000 steps",
    corrections=lambda step, *betas: corrections(step, *betas) if step <= 1000 else (1.0, 1.0),
)
_with("eps is under the root", denominator=lambda v, correction, eps: (v / correction + eps).sqrt())
_with("eps is corrected too", denominator=lambda v, correction, eps: (v.sqrt() + eps) / correction**0.5)
_with("eps is a floor", denominator=lambda v, correction, eps: (v / correction).sqrt().clamp_min(eps))
_with("the root is v · rsqrt(v)", denominator=lambda v, correction, eps: v * (v * correction).rsqrt() + eps)
_with("the gradient is squared in its own dtype", dtypes=HALVES, square=torch.square)
_with("the decay follows the step", stepped=lambda p, d, lr, decay: (p.float() - lr * d) * (1 - lr * decay))
_with("the decay is not scaled by lr", stepped=lambda p, d, lr, decay: p.float() * (1 - decay) - lr * d)
_with("the direction is clipped to ±1", stepped=lambda p, d, *scalars: stepped(p, d.clamp(-1, 1), *scalars))
_with(
    "the parameter is stored after the decay",
    dtypes=HALVES,
    stepped=lambda p, d, lr, decay: p * (1 - lr * decay) - lr * d,
)
_with(
    "the direction is stored in the parameter's dtype",
    dtypes=HALVES,
    stepped=lambda p, d, *scalars: stepped(p, d.to(p.dtype).float(), *scalars),
)
_with(
    "the parameter is rounded toward zero",
    dtypes=["bfloat16"],
    stepped=lambda *arguments: without_low_bits(stepped(*arguments), 16),
)

fault("the last part-filled vector is left alone")(_from(lambda count: count // 8 * 8, _untouched))
fault("a second chunk of 65,536 is left alone", when=over("columns", 65536))(
    _from(lambda count: 65536, _untouched)
)
fault("elements past 2^20 are left alone", when=lambda case: case.columns == 1031)(
    _from(lambda count: 1 << 20, _untouched)
)
for _name in ("weight_decay", "eps"):
    fault(f"the scalar tail has no {_name}")(_from(lambda count: count // 8 * 8, _without(_name)))
for _moment in ("exp_avg", "exp_avg_sq"):
    fault(f"{_moment} passes through bfloat16")(misreading(adamw, _moment, lambda m: m.bfloat16().float()))


@fault("elements with a zero gradient are skipped")
def sparse(**arguments: Any) -> tuple[Tensor, ...]:
    both = zip(adamw(**arguments), _untouched(**arguments), strict=True)
    return tuple(new.where(arguments["grad"] != 0, old) for new, old in both)


@fault("a rate of 0 skips the moments too")
def idle(**arguments: Any) -> Results:
    return (adamw if arguments["lr"] else _untouched)(**arguments)


@fault("the corrected moments are stored")
def stores_corrected(**arguments: Any) -> Results:
    param, exp_avg, exp_avg_sq = adamw(**arguments)
    first, second = corrections(arguments["step"], arguments["beta1"], arguments["beta2"])
    return param, exp_avg / first, exp_avg_sq / second


@fault("the parameter's own buffer gets only the decay")
def half_in_place(param: Tensor, **arguments: Any) -> Results:
    results = adamw(param, **arguments)
    param.mul_(1 - arguments["lr"] * arguments["weight_decay"])
    return results


common.operand_through_float16(OP, "grad")
for _options in (["step"], ["lr"], ["beta1", "beta2"], ["weight_decay"], ["eps"]):
    common.stale_options(OP, "param", *_options)
