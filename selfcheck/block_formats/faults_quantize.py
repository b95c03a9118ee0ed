"""Faults in a block quantiser: its peaks, its scales, its rounding and its packing."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import Planter, then, without_low_bits
from .._shared.types import Change, Pair
from .kernels import CORRECT, E2M1, E4M3, Quantizer

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
OP, right = "block_quantize", Quantizer()


def of(*formats: str) -> Callable[[Any], bool]:
    return lambda case: case.format in formats


def replacing(step: str, name: str, function: Callable[..., Tensor], **declared: Any) -> None:
    catalogue.fault(OP, name, **declared)(type("Faulty", (Quantizer,), {step: staticmethod(function)})())


def with_scales(name: str, change: Change, **declared: Any) -> None:
    @catalogue.fault(OP, name, **declared)
    def kernel(**arguments: Any) -> Pair:
        codes, scales = right(**arguments)
        return codes, change(scales)


def rounds_up(case: Any) -> bool:
    return bool(case.round_up)


def rounds_down(case: Any) -> bool:
    return case.format.startswith("mx") and not case.round_up


replacing("peaks", "the peak ignores negative values", lambda blocks: blocks.amax((1, 3)).clamp_min(0))
replacing("peaks", "the peak misses a block's last value", lambda blocks: right.peaks(blocks[..., :-1]))
replacing(
    "peaks",
    "the peak of a square misses its lower half",
    lambda b: right.peaks(b[:, :64]),
    when=lambda c: c.square,
)
replacing("peaks", "the peak is raised to 1", lambda blocks: right.peaks(blocks).clamp_min(1))
replacing(
    "peaks",
    "the peak passes through float16",
    lambda blocks: right.peaks(blocks).half().float(),
    dtypes=["float32", "bfloat16"],
)
replacing(
    "exponents",
    "the exponent is rounded to nearest",
    lambda peaks, largest, up: right.exponents(peaks * math.sqrt(2), largest, False),
    when=rounds_down,
)
replacing(
    "exponents",
    "round_up is ignored",
    lambda p, largest, up: right.exponents(p, largest, False),
    when=rounds_up,
)
replacing(
    "exponents",
    "round_up also raises an exact power of two",
    lambda peaks, largest, up: (peaks.double() / largest).log2().floor() + 1,
    when=rounds_up,
)
replacing(
    "exponents",
    "mxfp4 takes the exponent of mxfp8",
    lambda peaks, largest, up: right.exponents(peaks, 448, up),
    when=of("mxfp4"),
)
replacing(
    "steps",
    "the codes come from the scale before it was rounded",
    lambda scales, unrounded, outer: unrounded,
    when=of("nvfp4"),
)
replacing(
    "steps",
    "the codes leave out the global scale",
    lambda scales, unrounded, outer: right.steps(scales, unrounded, 1),
    when=lambda case: case.global_scale,
)
replacing("quotients", "a block of zeros gives NaN", torch.div, when=of("fp8"))
replacing(
    "quotients",
    "the quotient is rounded to bfloat16",
    lambda x, s: right.quotients(x, s).bfloat16().float(),
    when=of("fp8"),
)
replacing(
    "e4m3",
    "what overflows e4m3 becomes NaN",
    lambda values: values.where(values.abs() <= 464, math.nan).to(E4M3),
    when=of("mxfp8", "nvfp4"),
)
replacing("e4m3", "e4m3 saturates at 240", lambda values: right.e4m3(values.clamp(-240, 240)))
replacing("e4m3", "e4m3 is truncated", lambda values: right.e4m3(without_low_bits(values, 20)))
replacing(
    "e4m3",
    "subnormal codes are flushed",
    lambda v: right.e4m3(v * (v.abs() >= 2.0**-6)),
    when=of("fp8", "mxfp8"),
)
for name, midpoints in (
    ("e2m1 is truncated", E2M1[1:]),
    ("the step from 4 to 6 lies at 4.5", (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 4.5)),
    ("the code 0.5 is never given", (0.5, 0.5, 1.25, 1.75, 2.5, 3.5, 5.0)),
):
    replacing(
        "e2m1",
        name,
        lambda sizes, steps=midpoints: torch.bucketize(sizes.contiguous(), torch.tensor(steps), right=True),
        when=of("mxfp4", "nvfp4"),
    )

catalogue.fault(OP, "the nibbles change places", when=of("mxfp4", "nvfp4"))(
    then(right, lambda codes: codes << 4 | codes >> 4)
)
with_scales("the scales are written column by column", lambda scales: scales.T.reshape(scales.shape))
with_scales("the scale is the reciprocal", torch.reciprocal, when=of("fp8"))
with_scales("the exponent's bias is 128", lambda scales: scales + 1, when=of("mxfp8", "mxfp4"))
with_scales(
    "a short last block takes its neighbour's scale",
    lambda scales: torch.cat([scales[:, :-1], scales[:, -2:-1]], 1),
    when=over("hidden", 128, 128),
)
with_scales(
    "the rows past the last whole tile of 128 take the first rows' scales",
    lambda scales: torch.cat([scales[: len(scales) // 128 * 128], scales[: len(scales) % 128]]),
    when=over("tokens", 128, 128),
)
plant.misled(
    OP,
    "the global scale is taken for its reciprocal",
    lambda true: {"global_scale": 1 / true.global_scale},
    when=lambda case: case.global_scale,
)
common.tail_unread(OP, "x", "hidden", -1, 1024)
common.grid_ends(OP, "hidden", -1, 32768)
