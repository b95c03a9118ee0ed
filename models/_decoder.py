"""A decoder-only transformer, in the terms that decide which kernels it calls."""

from __future__ import annotations

from dataclasses import dataclass, field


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
    windows: list[int | None] = field(default_factory=lambda: [None])
    """How many keys a query sees, in each kind of layer. None stands for all."""
    scales: list[float] | None = None
    """None stands for head_dim ** -0.5."""
    softcap: float | None = None
    alibi: bool = False
    bidirectional: bool = False


@dataclass
class Rotary:
    dim: int
    bases: list[float]
    interleaved: bool = False


@dataclass
class Experts:
    count: int
    chosen: int
    inter: int
    renormalize: bool | None
    """None where the routing is not a softmax."""
    shared_inter: int = 0
    shared_gate: bool = False


@dataclass
class Decoder:
    hidden: int
    vocab: int
    context: int
    eps: float
    attention: Attention
    activation: str | None
    """None where no op has it."""
    inter: int | None
    """None where no layer is dense."""
    rotary: Rotary | None = None
    experts: Experts | None = None
    gated: bool = True
    mlp_bias: bool = False
    layer_norm: bool = False
    transposed_weights: bool = False
    codes: str | None = None
    """The format of the projections' weights and inputs, if they are quantised by row."""
