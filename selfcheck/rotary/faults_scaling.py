"""Faults in scaled and multimodal rotary tables."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.added_options import OptionFaults, Trigger
from .._shared.arithmetic import stored
from .._shared.types import HALVES, Pair
from .kernels import frequencies, rope_table, table
from .scaling import (
    ORIGINAL,
    Scaling,
    amplitude,
    followed_positions,
    scaled_frequencies,
    yarn_mscale,
    yarn_ramp,
)

catalogue = Catalogue()
plant = OptionFaults(catalogue, "rope_table", rope_table)


def _scaled(*kinds: str) -> Trigger:
    return lambda case: case.scaling in (kinds or ("linear", "llama3", "yarn", "longrope"))


def _in_sections(case: Any) -> bool:
    return bool(case.sections != "none")


def _misread(kind: str, name: str, keys: Callable[[Scaling], Scaling], report: str = "") -> None:
    """The kernel uses `keys(scaling)` in place of those keys' true values."""
    plant.misled(
        f"{kind}: {name}",
        lambda true: {"scaling": true.scaling and {**true.scaling, **keys(true.scaling)}},
        lambda case: case.scaling == kind and case.after is None,
        report=report,
    )


def _constant(kind: str, key: str, value: object, report: str = "") -> None:
    _misread(kind, f"{key} is always {value}", lambda true: {key: value}, report)


for kind in ("linear", "llama3", "yarn", "longrope"):
    report = "unslothai/unsloth/pull/6197" if kind == "llama3" else ""
    plant.fixed(f"{kind}: the scaling is ignored", {"scaling": None}, _scaled(kind), report=report)
plant.fixed(
    "scaling is ignored beside sections", {"scaling": None}, lambda c: _in_sections(c) and _scaled()(c)
)
plant.stale("scaling", "positions", _scaled())

_misread("linear", "the factor is read as an integer", lambda true: {"factor": int(true["factor"])})
_constant("llama3", "factor", 8, "meta-llama/llama-models/issues/241")
_constant("llama3", "low_freq_factor", 1)
_constant("llama3", "high_freq_factor", 4)
_constant("llama3", ORIGINAL, 8192)
_misread(
    "llama3",
    "the middle band is not blended",
    lambda true: {"high_freq_factor": true["low_freq_factor"] + 1e-3},
)
_constant("yarn", "truncate", True)
_constant("yarn", "truncate", False)
_constant("yarn", "beta_fast", 32)
_constant("yarn", "beta_slow", 1)
_constant("yarn", "mscale_all_dim", None)
_constant("yarn", "attention_factor", None, "vllm-project/vllm/pull/48351")
_constant("yarn", "attention_factor", 1)
_constant("longrope", "attention_factor", None)
_misread(
    "yarn", "the attention factor is 2% too large", lambda true: {"attention_factor": amplitude(true) * 1.02}
)
_misread(
    "yarn",
    "attention_factor multiplies the derived one",
    lambda true: {
        "attention_factor": true["attention_factor"] and amplitude(true) * yarn_mscale(true["factor"])
    },
    "sgl-project/sglang/pull/33558",
)
_misread(
    "yarn",
    "attention_factor is taken for mscale",
    lambda true: {
        "attention_factor": true["attention_factor"] and yarn_mscale(true["factor"], amplitude(true))
    },
    "NVIDIA/TensorRT-LLM/pull/16379",
)
_misread(
    "yarn",
    "the mscales are swapped",
    lambda true: {"mscale": true["mscale_all_dim"], "mscale_all_dim": true["mscale"]},
)
_misread(
    "longrope",
    "the long factors serve always",
    lambda true: {"short_factor": true["long_factor"]},
    "ml-explore/mlx-lm/pull/660",
)
_misread("longrope", "the short factors serve always", lambda true: {"long_factor": true["short_factor"]})


def _switch_moved(step: int, true: Scaling) -> Scaling:
    return {ORIGINAL: true[ORIGINAL] + step, "attention_factor": amplitude(true)}


for name, step in (("late", 1), ("early", -1)):
    _misread("longrope", f"the switch comes one position {name}", partial(_switch_moved, step))


def _with_frequencies(name: str, rates: Callable[..., Tensor], when: Trigger, **declared: Any) -> None:
    """`rates` stands in for `scaled_frequencies`."""

    def kernel(
        positions: Tensor, dim: int, base: float, dtype: torch.dtype, scaling: Scaling, **rest: Any
    ) -> Pair:
        followed = followed_positions(positions, rest["sections"], rest["interleaved_sections"])
        return table(
            followed * rates(frequencies(dim, base), base, scaling, positions), dtype, amplitude(scaling)
        )

    plant.add(name, kernel, lambda case: case.after is None and when(case), **declared)


def _longrope_by(name: str, seen: Callable[[Tensor], Tensor], when: Trigger = lambda case: True) -> None:
    _with_frequencies(
        f"longrope: {name} decides",
        lambda plain, base, scaling, positions: scaled_frequencies(plain, base, scaling, seen(positions)),
        lambda case: case.scaling == "longrope" and when(case),
    )


def _ramp_ends_at_the_last_pair(plain: Tensor, base: float, scaling: Scaling, positions: Tensor) -> Tensor:
    return plain.lerp(plain / scaling["factor"], yarn_ramp(len(plain), base, scaling, len(plain) - 1))


def _bands_weighed_by_masks(plain: Tensor, base: float, scaling: Scaling, positions: Tensor) -> Tensor:
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    turns, slow = plain * (scaling[ORIGINAL] / math.tau), plain / scaling["factor"]
    blended = slow.lerp(plain, (turns - low) / (high - low))
    rates: Tensor = plain * (turns > high) + slow * (turns < low)
    return rates.addcmul(blended, ((low <= turns) & (turns <= high)).float())


def _token_by_token(plain: Tensor, base: float, scaling: Scaling, positions: Tensor) -> Tensor:
    return torch.stack([scaled_frequencies(plain, base, scaling, each) for each in positions])


_with_frequencies("llama3: an empty middle band gives NaN", _bands_weighed_by_masks, _scaled("llama3"))
_longrope_by("the last position", lambda positions: positions[..., -1])
_longrope_by("the first position", lambda positions: positions[..., 0])
_longrope_by("the count of tokens", lambda positions: torch.tensor(positions.shape[-1] - 1))
_longrope_by("the row of times", lambda positions: positions[0], _in_sections)
_with_frequencies(
    "longrope: each token decides for itself",
    _token_by_token,
    lambda case: case.scaling == "longrope" and case.tokens < 64 and not _in_sections(case),
)
_with_frequencies("yarn: the ramp ends at the last pair", _ramp_ends_at_the_last_pair, _scaled("yarn"))
_with_frequencies(
    "scaled frequencies are stored in bfloat16",
    lambda *arguments: stored(scaled_frequencies(*arguments), torch.bfloat16),
    _scaled(),
)


def _sin_unscaled(scaling: Scaling | None, **rest: Any) -> Pair:
    unscaled = scaling and {**scaling, "attention_factor": 1}
    return rope_table(scaling=scaling, **rest)[0], rope_table(scaling=unscaled, **rest)[1]


def _extended_without_scaling(positions: Tensor, scaling: Scaling, **rest: Any) -> tuple[Tensor, ...]:
    # Modelled: the first table ends at the scaled context, and the rows after it are not scaled.
    built = (positions < scaling[ORIGINAL] * scaling["factor"])[:, None]
    tables = zip(rope_table(positions, scaling=scaling, **rest), rope_table(positions, **rest), strict=True)
    return tuple(right.where(built, plain) for right, plain in tables)


plant.add("the attention factor misses sin", _sin_unscaled, _scaled("yarn", "longrope"))
plant.add(
    "yarn: an extended table loses the scaling",
    _extended_without_scaling,
    lambda case: case.scaling == "yarn" and case.after is None and not _in_sections(case),
    report="sgl-project/sglang/pull/38786",
)


# Sections.
def _interleaved(case: Any) -> bool:
    return bool(case.interleaved_sections)


def _resectioned(name: str, change: Callable[[int, int, int], Any], when: Trigger, report: str = "") -> None:
    plant.misled(name, lambda true: {"sections": change(*true.sections)}, when, report=report)


plant.fixed("interleaved_sections is ignored", {"interleaved_sections": False}, _interleaved)
plant.fixed("sections are always interleaved", {"interleaved_sections": True}, _in_sections)
plant.misled(
    "every section follows time", lambda true: {"positions": true.positions[[0, 0, 0]]}, _in_sections
)
plant.misled(
    "height and width are swapped", lambda true: {"positions": true.positions[[0, 2, 1]]}, _in_sections
)
plant.misled(
    "the rows of positions are taken to be dense",
    lambda true: {"positions": true.positions.as_strided(true.positions.shape, (true.positions.shape[1], 1))},
    lambda case: _in_sections(case) and case.layouts.get("positions") == "padded",
)
plant.misled(
    "height and width are held in the table's dtype",
    lambda true: {"positions": torch.cat([true.positions[:1], stored(true.positions[1:], true.dtype)])},
    _in_sections,
    dtypes=HALVES,
)
_resectioned("height's length serves width too", lambda t, h, w: (t + w - h, h, h), _interleaved)
_resectioned("the first section is one pair short", lambda t, h, w: (t - 1, h + 1, w), _in_sections)
_resectioned(
    "interleaving runs on past the sections",
    lambda t, h, w: (-(t + h + w), t + h + w, t + h + w),
    _interleaved,
    "XPU-Forces/mojo_opset/pull/276",
)
plant.stale("sections", "positions", _in_sections)
plant.stale("interleaved_sections", "positions", _in_sections)
