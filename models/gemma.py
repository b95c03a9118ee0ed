"""Gemma 1 to 3."""

from __future__ import annotations

from dataclasses import replace

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Attention, Decoder
from ._reading import Defaults, layers, read_attention, read_attention_bias, read_decoder, read_windows
from ._rotary import read_rotary, rope_by_layer_type

_GEMMA = Defaults(3072, 24576, 16, 16, 256000, 8192, layers=28, head_dim=256, activation="gelu_pytorch_tanh")
_GEMMA2 = replace(_GEMMA, hidden=2304, inter=9216, heads=8, kv_heads=4, layers=26)
_GEMMA3 = replace(_GEMMA2, vocab=262208, context=131072, base=1e6)


def _read(config: Config, plan: Plan, defaults: Defaults, activation_key: str) -> tuple[Decoder, Attention]:
    model = read_decoder(config, plan, defaults, activation_key)
    config.ignore("hidden_act")
    attention = read_attention(config, model, defaults)
    read_attention_bias(config, attention)
    if config.has("use_bidirectional_attention"):
        attention.bidirectional = config.flag("use_bidirectional_attention")
    model.norm.weight_offset, model.has_multipliers = 1.0, True
    return model, attention


def _read_later(config: Config, plan: Plan, defaults: Defaults, period: int) -> tuple[Decoder, Attention]:
    """Gemma 2 and 3: every `period`-th layer sees all keys, and the others a window."""
    model, attention = _read(config, plan, defaults, "hidden_activation")
    window = config.optional_size("sliding_window", 4096)
    sliding = [(layer + 1) % period > 0 for layer in layers(config, defaults)]
    attention.windows = read_windows(config, plan, window, sliding)
    attention.scales = [config.number("query_pre_attn_scalar", 256) ** -0.5]
    if attention.bidirectional and any(attention.windows):
        plan.note("Bidirectional attention is checked without a window.")
    return model, attention


def gemma(config: Config, plan: Plan) -> None:
    key = "hidden_activation" if config.has("hidden_activation") else "hidden_act"
    model, _ = _read(config, plan, _GEMMA, key)
    if key == "hidden_act" and model.mlp.activation == "gelu":
        plan.note("The first Gemma configs say gelu and mean its tanh form, so the cases have gelu_tanh.")
        model.mlp.activation = "gelu_tanh"
    read_rotary(config, plan, model, _GEMMA)
    add_cases(model, plan)


def gemma2(config: Config, plan: Plan) -> None:
    model, attention = _read_later(config, plan, _GEMMA2, 2)
    attention.softcap = config.optional_number("attn_logit_softcapping", 50.0)
    model.final_softcap = config.optional_number("final_logit_softcapping", 30.0)
    read_rotary(config, plan, model, _GEMMA2)
    add_cases(model, plan)


def gemma3(config: Config, plan: Plan) -> None:
    period = 6 if config.has("layer_types") else config.size("sliding_window_pattern", 6)
    model, attention = _read_later(config, plan, _GEMMA3, period)
    attention.qk_norm = True
    attention.softcap = config.optional_number("attn_logit_softcapping")
    model.final_softcap = config.optional_number("final_logit_softcapping")
    config.outermost().ignore("mm_tokens_per_image")
    full, sliding = rope_by_layer_type(config)
    read_rotary(config, plan, model, _GEMMA3, full)
    read_rotary(config, plan, model, replace(_GEMMA3, base=10_000.0), sliding, "rope_local_base_freq")
    add_cases(model, plan)


families: dict[str, Family] = {"gemma": gemma, "gemma2": gemma2, "gemma3": gemma3, "gemma3_text": gemma3}
