"""A vision encoder: from an image's patches to the vectors that the decoder takes as tokens."""

from __future__ import annotations

import math

from kconform.models import Plan

from .._decoder import Encoder, MlpForm, Rotary
from . import feed_forward, positions
from .writer import Writer

# The sides of one image, in merged patches.
_ROWS, _COLUMNS = 7, 10
# The patches along the side of a large image.
_LONGEST_SIDE = 256
_LARGE_IMAGE = 4096


def add_encoder_cases(encoder: Encoder, plan: Plan) -> None:
    plan.note("The vision encoder is whole on every rank, and not quantised.")
    patches, hidden = _ROWS * _COLUMNS * encoder.merge**2, encoder.hidden
    write = Writer(plan, {"prefill": (1, patches)})
    _patches(write, encoder)
    write.norm("vision", hidden, encoder.norm)
    write.elementwise("binary", "add", "vision_residual", hidden)
    write.linear("vision_qkv", hidden, [3 * hidden, hidden], bias=True)
    _attention(write, encoder)
    feed_forward.mlp(write, "vision_mlp", hidden, encoder.inter, encoder.mlp, None)

    write, merged = Writer(plan, {"prefill": (1, _ROWS * _COLUMNS)}), hidden * encoder.merge**2
    if encoder.norms_merged:
        write.norm("vision_merger", merged, encoder.norm)
    write.linear("vision_merger", merged, [merged, encoder.out_hidden], bias=True)
    feed_forward.activation(write, "vision_merger", merged, MlpForm("gelu", gated=False))


def _patches(write: Writer, encoder: Encoder) -> None:
    """Each patch comes as an image of its own, which the kernel covers."""
    sides = {"d": encoder.frames, "h": encoder.patch, "w": encoder.patch}
    sizes = {"in_per_group": encoder.channels, "out_per_group": encoder.hidden}
    sizes |= dict(zip(("depth", "height", "width"), sides.values(), strict=True))
    sizes |= {f"kernel_{axis}": side for axis, side in sides.items()}
    params = {
        "axes": 3,
        **{f"stride_{axis}": side for axis, side in sides.items()},
        "bias": encoder.patch_bias,
    }
    write.by_token("conv", "vision_patches", sizes, "batch", params=params)
    if encoder.positions:
        # Libraries either look up each patch's four neighbours, or resample the whole table.
        table = {"d0": 4, "d1": write.prompt, "vocab": encoder.positions, "hidden": encoder.hidden}
        write.plan.add("embedding", "vision_positions_prefill", table)
        side = math.isqrt(encoder.positions)
        grid = {"batch": 1, "channels": encoder.hidden, "height": side, "width": side}
        grid |= {"out_height": _ROWS * encoder.merge, "out_width": _COLUMNS * encoder.merge}
        resampling = {"mode": "bilinear", "align_corners": True}
        write.plan.add("interpolate", "vision_positions_prefill", grid, params=resampling)


def _attention(write: Writer, encoder: Encoder) -> None:
    plan, head_dim = write.plan, encoder.hidden // encoder.heads
    # Half of a head's pairs turn with the patch's row and half with its column, at the same frequencies.
    positions.tables(
        write, "vision", Rotary(head_dim // 2, [{"base": encoder.rope_base, "context": _LONGEST_SIDE}])
    )
    positions.rotation(write, "vision", [encoder.heads], head_dim, Rotary(head_dim))
    sizes = {"heads": encoder.heads, "head_dim": head_dim}
    plan.add("attention", "vision_prefill", {"batch": 1, **sizes, "seq_q": write.prompt})
    plan.add("attention", "vision_long_prefill", {"batch": 1, **sizes, "seq_q": _LARGE_IMAGE}, level="full")
    plan.add("attention_varlen", "vision_prefill", {"sequences": 3, **sizes, "seq_q": write.prompt})
    if encoder.window:
        # Those at an image's edges are smaller.
        plan.add(
            "attention_varlen",
            "vision_windows_prefill",
            {"sequences": 12, **sizes, "seq_q": encoder.window**2},
        )
