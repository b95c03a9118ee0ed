"""Gemma 1 to 3."""

from __future__ import annotations

from dataclasses import replace

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Decoder
from ._reading import (
    Defaults,
    layers,
    read_attention_bias,
    read_decoder,
    read_rotary,
    read_windows,
    rope_by_layer_type,
)

_GEMMA = Defaults(3072, 24576, 16, 16, 256000, 8192, layers=28, head_dim=256, activation="gelu_pytorch_tanh")
_GEMMA2 = replace(_GEMMA, hidden=2304, inter=9216, heads=8, kv_heads=4, layers=26)
_GEMMA3 = replace(_GEMMA2, vocab=262208, context=131072, base=1e6)


def _read(config: Config, plan: Plan, defaults: Defaults, activation_key: str) -> Decoder:
    model = read_decoder(config, plan, defaults, activation_key)
    config.ignore("hidden_act")
    read_attention_bias(config, model)
    if config.has("use_bidirectional_attention"):
        model.attention.bidirectional = config.flag("use_bidirectional_attention")
    plan.lacks("the norms' scaling by 1 + weight, in float32: the cases scale by the weight itself")
    return model


def _read_later(config: Config, plan: Plan, defaults: Defaults, period: int) -> Decoder:
    """Gemma 2 and 3: every `period`-th layer sees all keys, and the others a window."""
    model = _read(config, plan, defaults, "hidden_activation")
    window = config.optional_size("sliding_window", 4096)
    sliding = [(layer + 1) % period > 0 for layer in layers(config, defaults)]
    model.attention.windows = read_windows(config, plan, window, sliding)
    model.attention.scales = [config.number("query_pre_attn_scalar", 256) ** -0.5]
    if model.attention.bidirectional and any(model.attention.windows):
        plan.note("Bidirectional attention is checked without a window.")
    return model


def _read_final_cap(config: Config, plan: Plan, default: float | None) -> None:
    if cap := config.optional_number("final_logit_softcapping", default):
        plan.lacks(f"capping the final logits softly at {cap:g} (final_logit_softcapping)")


def gemma(config: Config, plan: Plan) -> None:
    key = "hidden_activation" if config.has("hidden_activation") else "hidden_act"
    model = _read(config, plan, _GEMMA, key)
    if key == "hidden_act" and model.activation == "gelu":
        plan.note("The first Gemma configs say gelu and mean its tanh form, so the cases have gelu_tanh.")
        model.activation = "gelu_tanh"
    read_rotary(config, plan, model, _GEMMA.base)
    add_cases(model, plan)


def gemma2(config: Config, plan: Plan) -> None:
    model = _read_later(config, plan, _GEMMA2, 2)
    model.attention.softcap = config.optional_number("attn_logit_softcapping", 50.0)
    _read_final_cap(config, plan, 30.0)
    read_rotary(config, plan, model, _GEMMA2.base)
    add_cases(model, plan)


def gemma3(config: Config, plan: Plan) -> None:
    period = 6 if config.has("layer_types") else config.size("sliding_window_pattern", 6)
    model = _read_later(config, plan, _GEMMA3, period)
    model.attention.qk_norm = True
    model.attention.softcap = config.optional_number("attn_logit_softcapping")
    _read_final_cap(config, plan, None)
    full, sliding = rope_by_layer_type(config)
    read_rotary(config, plan, model, _GEMMA3.base, full)
    read_rotary(config, plan, model, 10_000.0, sliding, "rope_local_base_freq")
    add_cases(model, plan)


families: dict[str, Family] = {"gemma": gemma, "gemma2": gemma2, "gemma3": gemma3, "gemma3_text": gemma3}
