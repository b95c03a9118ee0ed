"""GLM-4.5 to 4.7. Those with latent attention are in deepseek.py."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._reading import Defaults, layers, read_attention, read_decoder
from ._rotary import read_rotary
from ._routers import RouterDefaults, add_experts_after_dense_layers

_GLM = Defaults(4096, 10944, 96, 8, 151552, 131072, layers=46, head_dim=128, eps=1e-5, rotated=0.5)
_ROUTER = RouterDefaults(128, 8, 1408, factor=1.0)


def glm4_moe(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _GLM)
    attention = read_attention(config, model, _GLM)
    attention.qkv_bias, attention.qk_norm = config.flag("attention_bias"), config.flag("use_qk_norm")
    read_rotary(config, plan, model, _GLM)
    add_experts_after_dense_layers(config, plan, model, _ROUTER, layers(config, _GLM))
    add_cases(model, plan)


families: dict[str, Family] = {"glm4_moe": glm4_moe}
