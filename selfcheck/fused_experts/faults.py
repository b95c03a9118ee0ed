"""Faults in fused experts: in the gate, the weights, the biases and the bookkeeping of tokens."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, among_other_calls, over
from .._shared.planting import (
    GITHUB,
    Planter,
    gradient_of,
    is_short,
    misreading,
    with_values,
    without_low_bits,
    writing,
)
from .._shared.types import HALVES
from .kernels import CORRECT, Experts, Gate

OP = "fused_moe"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
RIGHT = Experts()


def _step(step: str, name: str, wrong: Callable[..., Tensor], **declared: Any) -> None:
    catalogue.fault(OP, name, **declared)(type("Faulty", (Experts,), {step: staticmethod(wrong)})().run)


def _with(*options: str) -> Callable[[Any], bool]:
    return lambda case: all(getattr(case, option) not in (None, 0, "none") for option in options)


def _reads_interleaved(gate: Tensor, up: Tensor, options: Gate) -> Tensor:
    both = torch.cat([gate, up], 1)
    return RIGHT.activate(both[:, ::2], both[:, 1::2], options)


def _clamps_after_activating(gate: Tensor, up: Tensor, options: Gate) -> Tensor:
    gate, up = options.clamped(options.activated(gate.float()), up.float())
    return gate * (up + options.offset)


def _offset_before_clamp(gate: Tensor, up: Tensor, options: Gate) -> Tensor:
    gate, up = options.clamped(gate.float(), up.float() + options.offset)
    return options.activated(gate) * up


def _clamp_passes_gradients(gate: Tensor, up: Tensor, options: Gate) -> Tensor:
    low, high = options.clamped(gate.detach(), up.detach())
    gate, up = with_values(gate, lambda _: low).float(), with_values(up, lambda _: high).float()
    return options.activated(gate) * (up + options.offset)


for name, wrong, needs in (
    ("gate and up are swapped", lambda gate, up, options: RIGHT.activate(up, gate, options), ()),
    (
        "gate and up are read as interleaved",
        _reads_interleaved,
        (),
    ),
    (
        "the gate is clamped from below too",
        lambda gate, up, options: RIGHT.activate(gate.clamp(min=-options.limit), up, options),
        ("limit",),
    ),
    ("the gate is clamped after its activation", _clamps_after_activating, ("limit",)),
    ("the offset is added before the clamp", _offset_before_clamp, ("limit", "offset")),
    ("clamped values get gradients", _clamp_passes_gradients, ("limit",)),
    (
        "alpha scales the whole gate",
        lambda gate, up, options: RIGHT.activate(gate, up, options) * options.alpha,
        ("alpha",),
    ),
):
    _step("activate", name, wrong, when=_with(*needs))

_OFF = {
    "gate_up_bias": None,
    "down_bias": None,
    "limit": None,
    "alpha": 1.0,
    "offset": 0.0,
    "weights_on_input": False,
}
_REPORTS = {
    "limit": GITHUB + "NVIDIA/TensorRT-LLM/pull/13767",
    "weights_on_input": GITHUB + "sgl-project/sglang/pull/22654",
}


def _plant_lost(option: str) -> None:
    def lost(true: Any) -> dict[str, Any]:
        return {option: _OFF[option]}

    is_on = _with(option)
    plant.misled(
        OP, f"{option} is ignored", lost, when=is_on, backward=False, report=_REPORTS.get(option, "")
    )
    plant.backward_misled(OP, f"the backward ignores {option}", lost, when=is_on)
    plant.misled(
        OP, f"{option} is ignored for one token", lost, when=lambda case: is_on(case) and case.tokens == 1
    )


for option in _OFF:
    _plant_lost(option)
plant.misled(
    OP,
    "the activation is always silu",
    lambda true: {"activation": "silu"},
    when=lambda case: case.activation != "silu",
)
plant.misled(
    OP,
    "gelu is the tanh form",
    lambda true: {"activation": "gelu_tanh"},
    when=lambda case: case.activation == "gelu",
    dtypes=["float32"],
)
_step(
    "down",
    "down_bias is not weighted",
    lambda inner, shares, *rest: RIGHT.down(inner * shares, torch.ones_like(shares), *rest),
    when=_with("down_bias"),
)
plant.misled(
    OP,
    "every expert reads the first one's gate_up_bias",
    lambda true: {"gate_up_bias": true.gate_up_bias[:1].expand_as(true.gate_up_bias)},
    when=_with("gate_up_bias"),
)


@plant.reported(
    OP,
    "weights on the input are applied again",
    "vllm-project/vllm/pull/43694",
    when=_with("weights_on_input"),
)
def weighted_twice(weights: Tensor, **true: Any) -> Tensor:
    return RIGHT.run(weights=weights, **true) * weights.mean(1, keepdim=True).to(true["x"].dtype)


plant.misled(
    OP,
    "the weights are renormalised",
    lambda true: {"weights": true.weights / true.weights.sum(1, keepdim=True)},
    backward=False,
)
plant.misled(
    OP,
    "the path for k = 1 ignores the weight",
    lambda true: {"weights": with_values(true.weights, torch.ones_like)},
    when=lambda case: case.k == 1,
)
plant.misled(
    OP, "a token's ids are sorted apart from its weights", lambda true: {"ids": true.ids.sort().values}
)
plant.backward_misled(
    OP,
    "slots of weight zero are skipped",
    lambda true: {"ids": true.ids.where(true.weights != 0, -1)},
    when=lambda case: case.weights == "signed",
)
plant.misled(
    OP,
    "an id of -1 wraps round to the last expert",
    lambda true: {"ids": true.ids % len(true.down_weight)},
    when=_with("dropped"),
    report=GITHUB + "vllm-project/vllm/pull/46408",
)
plant.misled(
    OP,
    "a dropped slot runs on expert 0 with a weight of zero",
    lambda true: {"ids": true.ids.clamp_min(0), "weights": true.weights.where(true.ids >= 0, 0)},
    when=_with("nan_padding"),
)
plant.backward_misled(
    OP,
    "a dropped slot's weight gets a gradient",
    lambda true: {
        "ids": true.ids.clamp_min(0),
        "weights": with_values(true.weights, lambda weights: weights * (true.ids >= 0)),
    },
    when=_with("dropped"),
    report=GITHUB + "huggingface/transformers/issues/48687",
)
plant.misled(
    OP, "ids are held in 8 bits", lambda true: {"ids": true.ids.fmod(256)}, when=over("experts", 256)
)
plant.misled(
    OP,
    "the sum takes at most 8 slots",
    lambda true: {"ids": true.ids.where(torch.arange(true.ids.shape[1]) < 8, -1)},
    when=over("k", 8),
)


@plant.reported(
    OP,
    "the sum reads the unwritten results of dropped slots",
    "vllm-project/vllm/pull/52380",
    when=_with("dropped"),
)
def unwritten_slots(ids: Tensor, **true: Any) -> Tensor:
    whole = (ids >= 0).all(1, keepdim=True)
    return with_values(RIGHT.run(ids=ids, **true), lambda y: y.where(whole, y + torch.empty_like(y)))


@catalogue.fault(OP, "a token with no expert passes through", when=_with("dropped"))
def passed_through(x: Tensor, ids: Tensor, **true: Any) -> Tensor:
    return RIGHT.run(x=x, ids=ids, **true).where((ids >= 0).any(1, keepdim=True), x)


def _plant_lost_rows(name: str, kept: Callable[[Tensor], Tensor], **declared: Any) -> None:
    """`kept(counts)` is how many of each expert's rows are computed."""

    def down(inner: Tensor, shares: Tensor, counts: Tensor, *rest: Any) -> Tensor:
        ends = (counts.cumsum(0) - counts + kept(counts)).repeat_interleave(counts)
        return RIGHT.down(inner, shares * (torch.arange(len(inner)) < ends)[:, None], counts, *rest)

    _step("down", name, down, **declared)


_plant_lost_rows(
    "an expert takes at most twice the mean load, or 64 rows",
    lambda counts: counts.clamp_max(max(64, 2 * math.ceil(counts.sum() / len(counts)))),
    when=over("tokens", 64),
)
_plant_lost_rows(
    "an expert with whole tiles of 64 rows loses the last",
    lambda counts: counts - 64 * (counts % 64 == 0),
    when=over("tokens", 63),
)
_plant_lost_rows(
    "one row past a tile of 128 is lost",
    lambda counts: counts - ((counts % 128 == 1) & (counts > 1)).long(),
    when=over("tokens", 128),
)
_step(
    "project",
    "an idle expert shifts the later experts' weights",
    lambda rows, counts, *rest: RIGHT.project(rows, counts[(counts == 0).int().argsort(stable=True)], *rest),
)


def _plant_idle_gradient(operand: str) -> None:
    @catalogue.fault(
        OP, f"an idle expert's grad {operand} is left unwritten", when=lambda case: case.load == "some_idle"
    )
    def kernel(**true: Any) -> Any:
        def unwritten(gradient: Tensor) -> Tensor:
            idle = ~torch.isin(torch.arange(len(gradient)), true["ids"])
            return gradient.index_put([idle], torch.empty_like(gradient)[idle])

        return gradient_of(RIGHT.run, operand, unwritten)(**true)


for operand in ("gate_up_weight", "down_weight", "down_bias"):
    _plant_idle_gradient(operand)


@plant.reported(OP, "grad x loses the up half", "linkedin/Liger-Kernel/pull/1413", dtypes=HALVES)
def half_of_grad_x(x: Tensor, **true: Any) -> Tensor:
    class GateOnly(Experts):
        def activate(self, gate: Tensor, up: Tensor, options: Gate) -> Tensor:
            return super().activate(gate, up.detach(), options)

    frozen: dict[str, Any] = {
        name: each.detach() if isinstance(each, Tensor) else each for name, each in true.items()
    }
    return RIGHT.run(x.detach(), **true) + with_values(GateOnly().run(x, **frozen), torch.zeros_like)


# A trigger sees the tokens before a case's `copies` multiplies them.
@catalogue.fault(OP, "each chunk of 32,768 tokens reads the first one's ids", when=over("tokens", 256))
def first_chunks_ids(ids: Tensor, **true: Any) -> Tensor:
    return RIGHT.run(ids=ids[torch.arange(len(ids)) % 32768], **true)


def _plant_stale_routing() -> None:
    kept: dict[object, Tensor] = {}
    catalogue.fault(OP, "the sorted ids are cached by shape", when=among_other_calls, reset=kept.clear)(
        misreading(RIGHT.run, "ids", lambda ids: kept.setdefault(ids.shape, ids.clone()))
    )


def _narrow_product(rows: Tensor, weight: Tensor) -> Tensor:
    total = torch.zeros(())
    for left, right in zip(rows.split(16, -1), weight.split(16, -1), strict=True):
        total = stored(total + left.float() @ right.float().mT, rows.dtype)
    return total


def _tf32_product(rows: Tensor, weight: Tensor) -> Tensor:
    return without_low_bits(rows, 13) @ without_low_bits(weight, 13).mT


_plant_stale_routing()
catalogue.fault(
    OP,
    "sums are held in 16 bits",
    when=lambda case: max(case.hidden, case.inter) > 2048,
    dtypes=HALVES,
    backward=False,
)(Experts(_narrow_product).run)
catalogue.fault(OP, "products run in TF32", when=is_short, dtypes=["float32"], backward=False)(
    Experts(_tf32_product).run
)
catalogue.fault(OP, "the result is 2% too large")(writing(RIGHT.run, lambda y: y * 1.02))
for operand in ("x", "gate_up_weight", "down_weight", "weights"):
    # A gradient passes through so many roundings that bfloat16 hides 2%.
    for percent, dtypes in ((2, ["float32", "float16"]), (5, ["bfloat16"])):
        catalogue.fault(OP, f"grad {operand} is {percent}% too large", dtypes=dtypes)(
            gradient_of(RIGHT.run, operand, partial(torch.mul, other=1 + percent / 100))
        )
common.grid_ends(OP, "tokens", 0, 2048)
common.grid_ends(OP, "hidden", 1, 4096)
common.tail_unread(OP, "x", "hidden", 1, 512)
common.tail_unread(OP, "down_weight", "inter", 2, 1024)
common.gradient_tail_unwritten(OP, "down_weight", "inter", 2, 256)
common.gradient_tail_unwritten(OP, "x", "tokens", 0, 512)
common.own_path_is_short(OP, "hidden", 2880)
common.operand_through_float16(OP, "x")
catalogue.fault(OP, "the result passes through bfloat16", when=is_short, dtypes=["float32"])(
    writing(RIGHT.run, lambda y: stored(y, torch.bfloat16))
)
common.uncleared_gradient(OP, "down_weight")
for option in ("activation", "limit", "weights_on_input"):
    common.stale_options(OP, "x", option)
