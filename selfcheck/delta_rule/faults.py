"""Faults in how both forms of the gated delta rule read their arguments, and in their states."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Misunderstanding, Planter, gradient_of, with_gradient, with_values
from .._shared.types import HALVES, Pair
from .chunked import normalized
from .kernels import CORRECT

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)
common = CommonFaults(catalogue, CORRECT)
SCAN, STEP = "gated_delta_rule", "gated_delta_step"


def _normalizing(normalize: Any, *names: str) -> Misunderstanding:
    return lambda true: {"normalize_qk": False, **{name: normalize(getattr(true, name)) for name in names}}


def _squared_in_float16(x: Tensor) -> Tensor:
    return x * (x.square().sum(-1, keepdim=True).float() + 1e-6).rsqrt()


def _heads_in_turn(true: Any) -> dict[str, Tensor]:
    group = true.v.shape[1] // true.q.shape[1]
    return {"q": true.q.repeat(1, group, 1), "k": true.k.repeat(1, group, 1)}


def _normalizes(case: Any) -> bool:
    return bool(case.normalize_qk)


for op in (SCAN, STEP):
    plant.misled(op, "beta is 2% too large", lambda true: {"beta": true.beta * 1.02})
    plant.misled(op, "g is taken as a power of two", lambda true: {"g": true.g * 0.6931472})
    plant.misled(
        op,
        "the scale is always the default",
        lambda true: {"scale": true.q.shape[2] ** -0.5},
        when=lambda case: case.scale,
    )
    plant.misled(op, "value heads take the key heads in turn", _heads_in_turn)
    plant.misled(op, "k is always normalised", lambda true: {"k": normalized(true.k)})
    plant.misled(op, "only k is normalised", _normalizing(normalized, "k"), when=_normalizes)
    plant.misled(
        op,
        "the eps bounds the length, and is not added to its square",
        _normalizing(lambda x: F.normalize(x.float(), dim=-1, eps=1e-6), "q", "k"),
        when=lambda case: case.normalize_qk and case.key_dim == 16,
    )
    plant.misled(
        op,
        "the norm's squares are held in float16",
        _normalizing(_squared_in_float16, "q", "k"),
        when=_normalizes,
        dtypes=["float16"],
        report=GITHUB + "vllm-project/tpu-inference/pull/2408",
    )
    plant.misled(
        op,
        "every channel takes the first one's decay",
        lambda true: {"g": true.g[..., :1].expand_as(true.g)},
        when=lambda case: case.per_channel,
    )
    plant.misled(
        op,
        "g is clamped at -5",
        lambda true: {"g": true.g.clamp_min(-5)},
        when=lambda case: case.decay == "strong",
        dtypes=["float32", "float16"],
    )
    plant.misled(
        op,
        "g passes through bfloat16",
        lambda true: {"g": with_values(true.g, lambda g: stored(g, torch.bfloat16))},
        dtypes=["float32"],
    )
    common.grid_ends(op, "heads", 1, 128)
    common.grid_ends(op, "value_dim", 2, 512)
    common.tail_unread(op, "k", "key_dim", 2, 256)
    common.own_path_is_short(op, "value_dim", 128)
    common.operand_through_float16(op, "v")
    common.result_through_bfloat16(op)
    common.stale_options(op, "q", "scale")
    common.stale_options(op, "q", "normalize_qk")

common.grid_ends(SCAN, "seq", 0, 8192)
common.grid_ends(SCAN, "sequences", 0, 1024)
common.grid_ends(STEP, "batch", 0, 65535)
common.gradient_tail_unwritten(SCAN, "k", "seq", 0, 1024)
common.uncleared_gradient(SCAN, "beta")


def _has_state(case: Any) -> bool:
    return bool(case.initial_state)


def _has_empty_sequences(case: Any) -> bool:
    return bool(case.lengths == "empty")


plant.misled(
    SCAN,
    "the initial state is dropped",
    lambda true: {"initial_state": true.initial_state * 0},
    when=_has_state,
)
plant.misled(
    SCAN,
    "every sequence starts from the first one's state",
    lambda true: {"initial_state": true.initial_state[:1].expand_as(true.initial_state)},
    when=_has_state,
)
plant.misled(
    SCAN,
    "a square initial state is read transposed",
    lambda true: {"initial_state": true.initial_state.mT},
    when=lambda case: case.initial_state and case.key_dim == case.value_dim,
)
plant.misled(
    SCAN,
    "the initial state passes through the case's dtype",
    lambda true: {"initial_state": stored(true.initial_state, true.v.dtype)},
    when=lambda case: case.initial_state and case.lengths == "empty",
    dtypes=HALVES,
)
plant.misled(
    SCAN,
    "all sequences are taken to be equally long",
    lambda true: {"cu_seqlens": torch.linspace(0, len(true.v), len(true.cu_seqlens)).round().int()},
)
plant.misled(
    SCAN,
    "an empty sequence ends with a state of zeros",
    lambda true: {"initial_state": true.initial_state * (true.cu_seqlens.diff() > 0)[:, None, None, None]},
    when=lambda case: case.initial_state and case.lengths == "empty",
)


_left: dict[object, Tensor] = {}


@plant.reported(
    SCAN,
    "without an initial state, a sequence starts from the one that the last call left",
    "vllm-project/tpu-inference/pull/2431",
    when=lambda case: not case.initial_state,
    reset=_left.clear,
)
def stale_state(**true: Any) -> Pair:
    key = (len(true["cu_seqlens"]), true["k"].shape[2], *true["v"].shape[1:])
    y, state = CORRECT[SCAN](**{**true, "initial_state": _left.get(key)})
    _left[key] = state.detach()
    return y, state


@catalogue.fault(SCAN, "an empty sequence's final state is left unwritten", when=_has_empty_sequences)
def empty_sequences_skipped(**true: Any) -> Pair:
    y, state = CORRECT[SCAN](**true)
    return y, state.where((true["cu_seqlens"].diff() > 0)[:, None, None, None], torch.empty_like(state))


@catalogue.fault(SCAN, "the final state's gradient is dropped", when=lambda case: case.final_state_grad)
def final_state_detached(**true: Any) -> Pair:
    y, state = CORRECT[SCAN](**true)
    return y, with_gradient(state, torch.zeros_like)


@catalogue.fault(SCAN, "grad k has the share of only one head in each group")
def group_not_summed(k: Tensor, q: Tensor, **true: Any) -> Any:
    group = true["v"].shape[1] // k.shape[1]
    k = torch.stack([k, *[k.detach()] * (group - 1)], 2).flatten(1, 2)
    return CORRECT[SCAN](q=q.repeat_interleave(group, 1), k=k, **true)


plant.misled(
    SCAN,
    "the backward takes the norm's factor for a constant",
    _normalizing(lambda x: x * (x.detach().float().square().sum(-1, keepdim=True) + 1e-6).rsqrt(), "q", "k"),
    when=_normalizes,
)
for name, operand, change in (
    (
        "grad g is that of its running sum",
        "g",
        lambda grad: grad - F.pad(grad[1:], (0, 0) * (grad.dim() - 1) + (0, 1)),
    ),
    ("grad v is 3% too large", "v", lambda grad: grad * 1.03),
    ("grad g is in units of log 2", "g", lambda grad: grad * 1.442695),
    ("grad initial_state stays zero", "initial_state", torch.zeros_like),
):
    catalogue.fault(SCAN, name, when=lambda case: case.seq > 1)(gradient_of(CORRECT[SCAN], operand, change))


def _is_padded(case: Any) -> bool:
    return bool(case.padding != "none")


plant.misled(
    STEP,
    "row i takes state i",
    lambda true: {"slots": torch.arange(len(true.slots)).where(true.slots != -1, -1)},
)
plant.misled(
    STEP, "slot -1 is the last state", lambda true: {"slots": true.slots % len(true.states)}, when=_is_padded
)
plant.misled(
    STEP, "slot -1 is clamped to 0", lambda true: {"slots": true.slots.clamp_min(0)}, when=_is_padded
)
plant.misled(
    STEP,
    "slot 0 is taken for padding",
    lambda true: {"slots": true.slots.masked_fill(true.slots == 0, -1)},
    report=GITHUB + "weicj/vLLM-2080Ti-Definitive/pull/93",
)
plant.misled(
    STEP,
    "rows after the first padding row are skipped",
    lambda true: {"slots": true.slots.masked_fill((true.slots == -1).cumsum(0) > 0, -1)},
    when=_is_padded,
)
plant.misled(
    STEP,
    "slots are held in 16 bits",
    lambda true: {"slots": true.slots.where(true.slots < 0, true.slots % 65536)},
    when=lambda case: case.batch > 60000,
)


@catalogue.fault(STEP, "y is read before the token is written")
def reads_the_old_state(**true: Any) -> Pair:
    return CORRECT[STEP](**{**true, "beta": true["beta"] * 0})[0], CORRECT[STEP](**true)[1]


@catalogue.fault(STEP, "the key is looked up before the decay")
def decays_late(g: Tensor, states: Tensor, slots: Tensor, per_channel: bool, **true: Any) -> Any:
    real = slots != -1
    used = slots[real].long()
    lost = states[used] * (1 - (g if per_channel else g[..., None])[real].exp())[..., None]
    rest = {"g": g * 0, "slots": slots, "per_channel": per_channel}
    y, new = CORRECT[STEP](states=states, **rest, **true)
    read = CORRECT[STEP](
        states=states.index_put((used,), lost), **rest, **{**true, "beta": true["beta"] * 0}
    )[0]
    return y - read, new.index_put((used,), new[used] - lost)


@catalogue.fault(STEP, "a square state is held transposed", when=lambda case: case.key_dim == case.value_dim)
def transposed_states(states: Tensor, **true: Any) -> Pair:
    y, new = CORRECT[STEP](states=states.mT, **true)
    return y, new.mT


@catalogue.fault(STEP, "a new state passes through the case's dtype", dtypes=HALVES)
def narrow_states(**true: Any) -> Pair:
    y, new = CORRECT[STEP](**true)
    return y, stored(new, y.dtype).where(new != true["states"], new)


@catalogue.fault(STEP, "states are picked by a product with one-hot rows", when=lambda case: case.unused_nan)
def one_hot_gather(states: Tensor, slots: Tensor, **true: Any) -> Pair:
    picked = (slots[:, None] == torch.arange(len(states))).float() @ states.flatten(1)
    real = slots != -1
    states = states.index_put((slots[real].long(),), picked[real].view(-1, *states.shape[1:]))
    return CORRECT[STEP](states=states, slots=slots, **true)  # type: ignore[no-any-return]


@catalogue.fault(STEP, "right states are returned, and the pool is left decayed")
def pool_half_updated(states: Tensor, **true: Any) -> Any:
    results = CORRECT[STEP](states=states, **true)
    states.copy_(CORRECT[STEP](states=states, **{**true, "beta": true["beta"] * 0})[1])
    return results
