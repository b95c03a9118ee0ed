"""Faults in the fused norm and rotation of q and k."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic, stored
from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Planter, is_short, writing
from .._shared.types import HALVES
from ..norms.kernels import rms_norm
from .kernels import CORRECT, paired_rope, qk_norm_rope, split_heads

OP = "qk_norm_rope"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _is_partial(case: Any) -> bool:
    return bool(case.rotary_dim < case.head_dim)


class SquaresInFloat16(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return stored(super().sum(x, axis), torch.float16)


class AcrossHeads(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x, axis).mean(-2, keepdim=True)


class PowerOfTwoWidth(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x, axis) * (x.shape[-1] / (1 << (x.shape[-1] - 1).bit_length()))


plant.misled(OP, "k takes q's weight", lambda true: {"k_weight": true.q_weight})
plant.misled(OP, "the gain is 1 + weight", lambda true: {"q_weight": true.q_weight + 1})
plant.misled(OP, "eps is always 1e-6", lambda true: {"eps": 1e-6})
plant.misled(OP, "eps is stored in float16", lambda true: {"eps": float(torch.tensor(true.eps).half())})
plant.misled(OP, "the turn is backwards", lambda true: {"sin": -true.sin})
plant.misled(OP, "interleaved is ignored", lambda true: {"interleaved": False})
plant.misled(OP, "a partial turn ignores interleaved", lambda true: {"interleaved": False}, when=_is_partial)
plant.misled(
    OP, "the first token's angles serve all", lambda true: {"cos": true.cos[:1], "sin": true.sin[:1]}
)
plant.misled(OP, "the squares are summed in float16", lambda true: {"ops": SquaresInFloat16()})
plant.misled(OP, "the mean is over all heads", lambda true: {"ops": AcrossHeads()})
plant.misled(OP, "the mean is over a power of two", lambda true: {"ops": PowerOfTwoWidth()})
plant.misled(OP, "k is 2% too large", lambda true: {"k_weight": true.k_weight.float() * 1.02}, when=is_short)


def _repacked(name: str, change: Callable[[Tensor, Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`change` gives the heads in the order in which the kernel takes them to lie."""
    plant.misled(
        OP,
        name,
        lambda true: {"qkv": change(*split_heads(true.qkv, true.heads, true.kv_heads)).flatten(1)},
        **declared,
    )


def _by_group(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    groups = torch.cat([q, k, v], 1).unflatten(1, (k.shape[1], q.shape[1] // k.shape[1] + 2))
    return torch.cat([groups[:, :, :-2].flatten(1, 2), groups[:, :, -2], groups[:, :, -1]], 1)


_repacked("k and v are swapped", lambda q, k, v: torch.cat([q, v, k], 1))
_repacked("the heads are taken to lie by KV group", _by_group)
_repacked("v is normed too", lambda q, k, v: torch.cat([q, k, F.normalize(v.float(), dim=-1).to(v.dtype)], 1))


def _with_steps(name: str, steps: Callable[..., Tensor], **declared: Any) -> None:
    """`steps(x, weight, norm, turn, rotary_dim)` prepares the heads of q or k."""

    @catalogue.fault(OP, name, **declared)
    def kernel(qkv: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, **true: Any) -> tuple[Tensor, ...]:
        def norm(x: Tensor) -> Tensor:
            return rms_norm(x, torch.ones(x.shape[-1]), true["eps"])

        def turn(x: Tensor) -> Tensor:
            return paired_rope(x[None], cos[None], sin[None], interleaved)[0]

        q, k, v = split_heads(qkv, true["heads"], true["kv_heads"])
        parts = ((q, true["q_weight"]), (k, true["k_weight"]))
        return *(steps(x.float(), w, norm, turn, 2 * cos.shape[1]).to(v.dtype) for x, w in parts), v.clone()


_with_steps("the turn comes before the weight", lambda x, weight, norm, turn, width: turn(norm(x)) * weight)
_with_steps(
    "the channels that do not turn skip the norm",
    lambda x, weight, norm, turn, width: turn(norm(x) * weight).where(torch.arange(len(weight)) < width, x),
    when=_is_partial,
)
_with_steps(
    "the channels that turn are normed on their own",
    lambda x, weight, norm, turn, width: turn(
        torch.cat([norm(x[..., :width]), norm(x)[..., width:]], -1) * weight
    ),
    when=_is_partial,
)


def _widened_tables(true: Any) -> dict[str, Tensor]:
    spare = (0, len(true.q_weight) // 2 - true.cos.shape[1])
    return {"cos": F.pad(true.cos, spare, value=1), "sin": F.pad(true.sin, spare)}


# Modelled: what lies past the tables turns nothing, so only the pairing is wrong.
plant.misled(
    OP,
    "the rotary width defaults to the head's",
    _widened_tables,
    when=_is_partial,
    report=GITHUB + "vllm-project/vllm/pull/43676",
)


@plant.reported(
    OP,
    "warps with several heads shuffle from a divergent branch",
    "vllm-project/vllm/issues/51049",
    dtypes=HALVES,
    when=lambda case: _is_partial(case) and not case.interleaved and case.head_dim in (64, 128, 256),
)
def divergent_shuffle(**true: Any) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = qk_norm_rope(**true)
    if len(q) * (q.shape[1] + k.shape[1]) >= 10240:
        # Modelled: a warp's second head is not turned.
        true["sin"] = torch.zeros_like(true["sin"])
        q[:, 1::2] = qk_norm_rope(**true)[0][:, 1::2]
    return q, k, v


def _without_last_head(q: Tensor) -> Tensor:
    return q.index_fill(1, torch.tensor([q.shape[1] - 1]), 0)


catalogue.fault(
    OP, "an odd head after the last pair is skipped", when=lambda case: case.heads % 2 and case.heads > 4
)(writing(qk_norm_rope, _without_last_head))
common.grid_ends(OP, "tokens", 0, 4096)
common.grid_ends(OP, "heads", 1, 128)
common.grid_ends(OP, "head_dim", 2, 256)
common.tail_unread(OP, "k_weight", "head_dim", 0, 32)
common.own_path_is_short(OP, "head_dim", 96)
common.operand_through_float16(OP, "qkv")
common.result_through_bfloat16(OP)
common.stale_options(OP, "qkv", "eps")
common.stale_options(OP, "qkv", "interleaved")
