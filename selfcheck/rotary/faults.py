"""Faults in rotary positions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.fused import fused
from .._shared.planting import GITHUB, Planter, gradient_of, is_short, writing, zero_tail
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, exp2_frequencies, exp2_table, frequencies, paired_rope, rope, table

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)
_regrown_tables: set[tuple[int, float]] = set()

# In the rotation.
plant.backward_misled(
    "rope",
    "the backward turns forwards again",
    lambda true: {"sin": -true.sin},
    report=GITHUB + "liodon-ai/torchembed/issues/2",
)
plant.backward_misled("rope", "the backward ignores interleaved", lambda true: {"interleaved": False})
plant.misled(
    "rope", "the first batch entry's table serves all", lambda x: {"cos": x.cos[:1], "sin": x.sin[:1]}
)
plant.misled(
    "rope",
    "interleaved is ignored where only some channels turn",
    lambda true: {"interleaved": False},
    when=lambda case: case.rotary_dim < case.head_dim,
    report=GITHUB + "vllm-project/vllm-ascend/pull/6310",
)
plant.misled(
    "rope",
    "the tables are stored in bfloat16",
    lambda true: {"cos": true.cos.bfloat16(), "sin": true.sin.bfloat16()},
    dtypes=["float32", "float16"],
    when=is_short,
)


@catalogue.fault("rope", "the channels that pass through get no gradient")
def _passing_channels_dropped(**true: Any) -> Any:
    turning = torch.arange(true["x"].shape[-1]) < 2 * true["cos"].shape[-1]
    return gradient_of(rope, "x", lambda dx: dx * turning)(**true)


catalogue.fault(
    "rope",
    "a tile of many wide heads overruns its memory",
    dtypes=["bfloat16"],
    when=lambda case: case.heads >= 64 and case.rotary_dim >= 192 and not case.interleaved,
    report=GITHUB + "vllm-project/vllm-ascend/issues/12723",
)(writing(CORRECT["rope"], partial(zero_tail, 3, 128)))


@plant.reported("rope", "dense one-token batches turn only their first row", "ml-explore/mlx/issues/3795")
def first_row_only(x: Tensor, **rest: Any) -> Tensor:
    y = paired_rope(x, **rest)
    return torch.cat([y[:1], x[1:]]) if x.shape[1] == 1 and x.is_contiguous() else y


@plant.reported("rope", "a single step turns one batch entry", "ml-explore/mlx/issues/3949")
def first_entry_only(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    out = paired_rope(x, cos, sin, interleaved)
    if x.shape[1] == 1 and len(cos) == 1 and x.is_contiguous():
        return torch.cat([out[:1], torch.zeros_like(out[1:])])
    return out


@plant.reported("rope", "the last tile of heads runs into the next token", "NVIDIA/Megatron-LM/issues/7103")
def head_overrun(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    out, extra = paired_rope(x, cos, sin, interleaved), -x.shape[2] % 8
    if x.shape[2] < 8 or not extra or not x.numel():
        return out
    # The kernel works in place, so those heads turn again, by the angles of the token before.
    tokens = out.flatten(0, 1)[None].clone()
    cos, sin = (each.expand(len(x), -1, -1).flatten(0, 1)[None, :-1] for each in (cos, sin))
    tokens[:, 1:, :extra] = paired_rope(tokens[:, 1:, :extra].clone(), cos, sin, interleaved)
    return tokens.reshape(x.shape)


@plant.reported("rope", "a broadcast gradient is turned in place", "unslothai/unsloth/issues/3781")
def aliased_gradient(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    def backward(grad: Tensor) -> list[Tensor]:
        # Of the entries that share an address, the last one written stays.
        last = tuple(slice(None) if stride else slice(-1, None) for stride in grad.stride())
        return [paired_rope(grad, cos, -sin, interleaved)[last].expand_as(grad)]

    return fused(lambda same: (paired_rope(same, cos, sin, interleaved), backward), x)


# In the tables.
def _table(name: str, angles: Callable[[Tensor, Tensor, torch.dtype], Tensor], **details: Any) -> None:
    @catalogue.fault("rope_table", name, **details)
    def kernel(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return table(angles(positions[:, None], frequencies(dim, base), dtype), dtype)


_table("positions are stored in the dtype", lambda p, f, dtype: stored(p, dtype) * f, dtypes=HALVES)
_table("frequencies are stored in the dtype", lambda p, f, dtype: p * stored(f, dtype), dtypes=HALVES)
_table("positions are held in 16 bits", lambda p, f, dtype: p.short() * f)
_table("the outer product runs in TF32", lambda p, f, dtype: stored(p / 64, torch.float16) * 64 * f)
_table(
    "positions are taken to be consecutive", lambda p, f, dtype: (p[:1] + torch.arange(len(p))[:, None]) * f
)
plant.misled("rope_table", "the base is always 10000", lambda true: {"base": 10000.0})


@plant.reported(
    "rope_table",
    "frequencies pass through the table's dtype",
    "sgl-project/sglang-jax/pull/1473",
    dtypes=HALVES,
)
def rounded_frequencies(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, ...]:
    angle = positions.float()[:, None] * exp2_frequencies(dim, base).to(dtype).float()
    return table(angle, dtype)


@plant.reported(
    "rope_table",
    "an outgrown table is rebuilt in 16 bits",
    "huggingface/transformers/issues/29496",
    dtypes=["bfloat16"],
    reset=_regrown_tables.clear,
)
def regrown_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    # The first table has Mistral's 32768 rows, and was made before the model was cast.
    if (positions >= 32768).any():
        _regrown_tables.add((dim, base))
    if (dim, base) not in _regrown_tables:
        return exp2_table(positions, dim, base, dtype)
    angle = positions.to(dtype)[:, None] * exp2_frequencies(dim, base).to(dtype)
    return angle.cos(), angle.sin()
