"""Llama 1 to 4, and the many models that keep its `model_type`."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Experts
from ._reading import Defaults, layers, read_attention, read_attention_bias, read_decoder
from ._rotary import read_rotary
from ._routers import place_experts, read_experts

_LLAMA = Defaults(4096, 11008, heads=32, kv_heads=None, vocab=32000, context=2048)
_LLAMA4 = Defaults(5120, 8192, 40, 8, 202048, 131072, layers=48, head_dim=128, eps=1e-5, base=500_000.0)


def llama(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _LLAMA)
    read_attention_bias(config, read_attention(config, model, _LLAMA))
    read_rotary(config, plan, model, _LLAMA)
    model.mlp.bias = config.flag("mlp_bias")
    add_cases(model, plan)


def llama4(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _LLAMA4)
    attention = read_attention(config, model, _LLAMA4)
    read_attention_bias(config, attention)
    attention.qk_norm, attention.norm_after_rope = config.flag("use_qk_norm", True), True
    read_rotary(config, plan, model, _LLAMA4).interleaved = True

    inter = model.inter or 0
    experts = Experts(*read_experts(config, 16, 1), inter, False, {"score": "sigmoid"}, shared_inter=inter)
    experts.weights_on_input = True
    model.inter = config.size("intermediate_size_mlp", 16384)
    every, step = layers(config, _LLAMA4), config.size("interleave_moe_layer_step", 1)
    sparse = set(config.indices("moe_layers") if config.has("moe_layers") else every[step - 1 :: step])
    place_experts(model, experts, [layer in sparse for layer in every])

    if config.optional_size("attention_chunk_size", 8192):
        plan.lacks(
            "attention within chunks (attention_chunk_size): the cases have the full layers' attention"
        )
    # The first configs have a number here.
    if config.raw("attn_temperature_tuning") not in (False, 0):
        plan.lacks("scaling the queries by their position, in the layers without rotary positions")
    config.ignore("layer_types", "no_rope_*", "floor_scale", "attn_scale", "for_llm_compressor")
    add_cases(model, plan)


families: dict[str, Family] = {"llama": llama, **dict.fromkeys(("llama4", "llama4_text"), llama4)}
