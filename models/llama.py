"""Llama 1 to 4, and the many models that keep its `model_type`."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Experts
from ._reading import Defaults, layers, read_attention_bias, read_decoder, read_experts, read_rotary

_LLAMA = Defaults(4096, 11008, heads=32, kv_heads=None, vocab=32000, context=2048)
_LLAMA4 = Defaults(5120, 8192, 40, 8, 202048, 131072, layers=48, head_dim=128, eps=1e-5, base=500_000.0)


def llama(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _LLAMA)
    read_rotary(config, plan, model, _LLAMA.base)
    read_attention_bias(config, model)
    model.mlp_bias = config.flag("mlp_bias")
    add_cases(model, plan)


def llama4(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _LLAMA4)
    read_rotary(config, plan, model, _LLAMA4.base).interleaved = True
    read_attention_bias(config, model)
    model.attention.qk_norm = config.flag("use_qk_norm", True)

    every = layers(config, _LLAMA4)
    step = config.size("interleave_moe_layer_step", 1)
    sparse = config.indices("moe_layers") if config.has("moe_layers") else every[step - 1 :: step]
    if sparse and (inter := model.inter):
        model.experts = Experts(*read_experts(config, 16, 1), inter, renormalize=None, shared_inter=inter)
        plan.lacks("routing by a sigmoid of the largest logits")
    dense_inter = config.size("intermediate_size_mlp", 16384)
    model.inter = dense_inter if len(set(sparse)) < len(every) else None

    if config.optional_size("attention_chunk_size", 8192):
        plan.lacks(
            "attention within chunks (attention_chunk_size): the cases have the full layers' attention"
        )
    plan.lacks("scaling the queries by their position, in the layers without rotary positions")
    config.ignore("layer_types", "no_rope_*", "attn_temperature_tuning", "floor_scale", "attn_scale")
    add_cases(model, plan)


families: dict[str, Family] = {"llama": llama, "llama4_text": llama4}
