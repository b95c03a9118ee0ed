"""A decoder-only model, in the terms that decide which kernels it calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ._schemes import Quantization


@dataclass
class Norm:
    eps: float
    centred: bool = False
    """A layer norm, and not an RMS norm."""
    weight_offset: float | None = None


@dataclass
class MlpForm:
    activation: str | None
    """None where no op has it."""
    options: dict[str, Any] = field(default_factory=dict)
    """The activation's own, such as `limit`."""
    gated: bool = True
    bias: bool = False
    joined: bool = False
    """The checkpoint holds the gate and the up projection as one matrix."""


@dataclass
class Attention:
    heads: int
    kv_heads: int
    head_dim: int
    qkv_bias: bool = False
    out_bias: bool = False
    fused_only: bool = False
    """The checkpoint holds q, k and v as one matrix."""
    qk_norm: bool = False
    norm_after_rope: bool = False
    output_gate: bool = False
    """The queries' projection also makes a gate for the result."""
    windows: list[int | None] = field(default_factory=lambda: [None])
    """How many keys a query sees, in each kind of layer. None stands for all."""
    scales: list[float] | None = None
    """None stands for head_dim ** -0.5."""
    softcap: float | None = None
    alibi: bool = False
    sinks: bool = False
    bidirectional: bool = False


@dataclass
class Indexer:
    heads: int
    head_dim: int
    top: int
    interleaved: bool


@dataclass
class LatentAttention:
    heads: int
    q_rank: int | None
    kv_rank: int
    plain_dim: int
    """The channels of a query or a key that are not rotated."""
    rope_dim: int
    v_dim: int
    scale: float
    bias: bool
    indexer: Indexer | None = None


@dataclass
class DeltaRule:
    heads: int
    key_heads: int
    key_dim: int
    value_dim: int
    conv_width: int
    per_channel: bool = False
    """Kimi's form: a decay for each channel, gates of low rank, and a sigmoid after the norm."""
    joined: bool = False
    """The checkpoint holds the inputs' projections as two matrices, and not as four."""


@dataclass
class StateSpace:
    heads: int
    head_dim: int
    groups: int
    state_dim: int
    conv_width: int
    conv_bias: bool
    in_bias: bool
    out_bias: bool
    gate_first: bool | None = True
    """None where the result is gated without a norm."""


@dataclass
class Rotary:
    dim: int
    tables: list[dict[str, Any]] = field(default_factory=list)
    """The options of `rope_table`, for each kind of layer and of position."""
    interleaved: bool = False


@dataclass
class Experts:
    count: int
    chosen: int
    inter: int
    renormalize: bool
    routing: dict[str, Any] | None = None
    """The other options of `moe_route`. None stands for a plain softmax."""
    router_bias: bool = False
    float32_router: bool = False
    shared_inter: int = 0
    shared_gate: bool = False
    weights_on_input: bool = False
    width: int | None = None
    """Of the experts' inputs and results, if that is not the model's."""


@dataclass
class Decoder:
    hidden: int
    vocab: int
    context: int
    norm: Norm
    mlp: MlpForm
    inter: int | None
    """None where no layer has a dense MLP."""
    quantization: Quantization
    attention: Attention | None = None
    latent: LatentAttention | None = None
    recurrent: DeltaRule | StateSpace | None = None
    rotary: Rotary | None = None
    experts: Experts | None = None
    transposed_weights: bool = False
    learned_positions: bool = False
    has_multipliers: bool = False
    """Some activations are multiplied by a constant."""
    final_softcap: float | None = None
    dropouts: list[float] = field(default_factory=list)


@dataclass
class Encoder:
    """A vision transformer over patches of any count, with a merger that hands them to the decoder."""

    hidden: int
    heads: int
    inter: int
    out_hidden: int
    norm: Norm
    mlp: MlpForm
    channels: int
    frames: int
    patch: int
    merge: int
    rope_base: float
    patch_bias: bool = False
    window: int | None = None
    """The patches along a side of a window."""
    positions: int | None = None
    """The rows of a learned table, which is resampled to each image."""
    norms_merged: bool = False
    """Some mergers normalise after they join the patches."""
