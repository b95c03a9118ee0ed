"""Layers that keep a state in place of a cache: the gated delta rule and Mamba-2."""

from __future__ import annotations

from typing import Any

from .._decoder import Decoder, DeltaRule, Norm, StateSpace
from .writer import CACHED, LONG_PROMPT, SEQUENCES, Sizes, Writer, shared_or_copied

# The delta rule's reference keeps a state for each token. This is one usual chunk and a tail.
_DELTA_PROMPT = 100


def delta_rule(write: Writer, model: Decoder, layer: DeltaRule) -> None:
    plan, hidden = write.plan, model.hidden
    heads = plan.share(layer.heads, "value heads of the delta rule")
    key_heads = plan.share(layer.key_heads, "key heads of the delta rule")
    keys, values = key_heads * layer.key_dim, heads * layer.value_dim
    channels = 2 * keys + values
    if layer.per_channel:
        write.projection("recurrent", "delta_in", hidden, values)
        write.linear("delta_gates", hidden, [layer.key_dim, heads])
        write.linear("delta_gates_up", layer.key_dim, values)
    else:
        # Serving engines join the matrices that a checkpoint holds apart.
        for width in [*([] if layer.joined else [channels, values]), channels + values]:
            write.projection("recurrent", "delta_in", hidden, width)
        write.linear("delta_gates", hidden, [*([] if layer.joined else [heads]), 2 * heads])
    write.elementwise("unary", "sigmoid", "delta_beta", heads)
    plan.lacks("the decay of the delta rule, from its projection: -exp(A) * softplus(a + bias)")
    _convolution(write, model, channels, layer.conv_width, bias=False)

    sizes = {"heads": heads, "key_heads": key_heads, "key_dim": layer.key_dim, "value_dim": layer.value_dim}
    params = {"normalize_qk": True, "per_channel": layer.per_channel}
    _scan_and_step(write, model, ("gated_delta_rule", "gated_delta_step"), _DELTA_PROMPT, sizes, params)
    if layer.per_channel:
        write.by_head("rms_norm", "delta", heads, layer.value_dim, eps=model.norm.eps)
        write.sigmoid_gate("delta_gate", values)
        plan.lacks("a norm that is fused with a sigmoid gate: the cases have its steps")
    else:
        write.by_head("gated_rms_norm", "", heads, layer.value_dim, eps=model.norm.eps)
    write.projection("recurrent", "delta_out", values, hidden)


def state_space(write: Writer, model: Decoder, layer: StateSpace) -> None:
    plan = write.plan
    heads, groups = (
        plan.share(layer.heads, "Mamba heads"),
        shared_or_copied(plan, layer.groups, "Mamba groups"),
    )
    inner = heads * layer.head_dim
    channels = inner + 2 * groups * layer.state_dim
    write.projection("recurrent", "mamba_in", model.hidden, inner + channels + heads, layer.in_bias)
    _convolution(write, model, channels, layer.conv_width, layer.conv_bias)
    sizes = {"heads": heads, "groups": groups, "head_dim": layer.head_dim, "state_dim": layer.state_dim}
    params = {"d": True, "dt_bias": True, "softplus": True}
    _scan_and_step(write, model, ("ssm_scan", "ssm_step"), CACHED, sizes, params)
    if layer.gate_first is None:
        write.by_sequence("activation", "mamba", {"hidden": inner}, params={"kind": "silu", "gated": True})
    else:
        _grouped_norm(write, inner, groups, model.norm, layer.gate_first)
        if layer.groups < plan.ranks:
            plan.lacks("a gated norm whose group spans several ranks: the cases have one rank's channels")
    write.projection("recurrent", "mamba_out", inner, model.hidden, layer.out_bias)


def _grouped_norm(write: Writer, width: int, groups: int, norm: Norm, gate_first: bool) -> None:
    params = {
        "eps": norm.eps,
        "gate_first": gate_first,
        "group_size": width // groups if groups > 1 else None,
    }
    write.by_sequence("gated_rms_norm", "", {"hidden": width}, params=params)


def _convolution(write: Writer, model: Decoder, channels: int, width: int, bias: bool) -> None:
    sizes, params = {"channels": channels, "width": width}, {"bias": bias, "silu": True}
    _scan_and_step(write, model, ("causal_conv1d", "causal_conv1d_step"), CACHED, sizes, params)


def _scan_and_step(
    write: Writer, model: Decoder, ops: tuple[str, str], prompt: int, sizes: Sizes, params: dict[str, Any]
) -> None:
    (scan, step), plan = ops, write.plan
    batch = {"sequences": 2, "seq": min(prompt, model.context), **sizes}
    plan.add(scan, "prefill", batch, params=params, cut="seq")
    # A later chunk of a prompt starts from the state that the earlier ones left.
    chunk, resumed = {**batch, "seq": write.prompt}, {**params, "initial_state": True}
    plan.add(scan, "chunked_prefill", chunk, params=resumed, cut="seq", backward=False)
    long = {**batch, "sequences": 1, "seq": min(LONG_PROMPT, model.context)}
    plan.add(scan, "long_prefill", long, params=params, level="full")
    plan.add(step, "decode", {"batch": SEQUENCES, **sizes}, params=params)
