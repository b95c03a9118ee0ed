"""Qwen 1.5 to 3, dense and with experts, and the language models of Qwen-VL."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Decoder, Experts
from ._reading import (
    Defaults,
    layers,
    read_attention_bias,
    read_decoder,
    read_experts,
    read_rotary,
    read_windows,
)

_QWEN2 = Defaults(4096, 22016, heads=32, kv_heads=32, vocab=151936, context=32768)
_QWEN3 = replace(_QWEN2, head_dim=128)
_QWEN2_MOE = Defaults(2048, 5632, heads=16, kv_heads=16, vocab=151936, context=32768, layers=24)
_QWEN3_MOE = replace(_QWEN2_MOE, inter=6144, heads=32, kv_heads=4)
_QWEN2_VL = Defaults(8192, 29568, 64, 8, vocab=152064, context=32768, layers=80, eps=1e-5, base=1e6)
_QWEN3_VL = replace(_QWEN3, context=128000, base=500_000.0)
_QWEN3_VL_MOE = replace(_QWEN2_MOE, context=128000, base=500_000.0)

Slides = Callable[[int, int], bool]
"""Whether a layer has the window, from its index and `max_window_layers`."""


def _read(
    config: Config, plan: Plan, defaults: Defaults, slides: Slides = lambda at, most: at >= most
) -> Decoder:
    model = read_decoder(config, plan, defaults)
    read_rotary(config, plan, model, defaults.base)
    window, sliding = None, [False]
    # Most configs state a window and switch it off.
    if config.flag("use_sliding_window"):
        window = config.optional_size("sliding_window", 4096)
        most = config.size("max_window_layers", 80 if defaults is _QWEN2_VL else 28, minimum=0)
        sliding = [slides(layer, most) for layer in layers(config, defaults)]
    model.attention.windows = read_windows(config, plan, window, sliding)
    return model


def _add_experts(config: Config, model: Decoder, defaults: Defaults, experts: Experts) -> None:
    step, dense = config.size("decoder_sparse_step", 1), set(config.indices("mlp_only_layers"))
    sparse = [layer not in dense and (layer + 1) % step == 0 for layer in layers(config, defaults)]
    model.experts = experts if any(sparse) else None
    model.inter = None if all(sparse) else model.inter


def qwen2(defaults: Defaults, config: Config, plan: Plan) -> None:
    model = _read(config, plan, defaults)
    model.attention.qkv_bias = True
    add_cases(model, plan)


def qwen3(defaults: Defaults, config: Config, plan: Plan) -> None:
    model = _read(config, plan, defaults)
    read_attention_bias(config, model)
    model.attention.qk_norm = True
    add_cases(model, plan)


def qwen2_moe(config: Config, plan: Plan) -> None:
    model = _read(config, plan, _QWEN2_MOE, lambda at, most: at % 2 == 0 and at < most)
    model.attention.qkv_bias = config.flag("qkv_bias", True)
    experts = Experts(
        *read_experts(config, 60, 4),
        config.size("moe_intermediate_size", 1408),
        config.flag("norm_topk_prob"),
        config.size("shared_expert_intermediate_size", 5632, minimum=0),
        shared_gate=True,
    )
    _add_experts(config, model, _QWEN2_MOE, experts)
    if model.experts:
        plan.lacks("the sigmoid that gates the shared expert")
    add_cases(model, plan)


def qwen3_moe(defaults: Defaults, config: Config, plan: Plan) -> None:
    model = _read(config, plan, defaults, lambda at, most: True)
    read_attention_bias(config, model)
    model.attention.qk_norm = True
    if defaults is _QWEN3_VL_MOE:
        # Its router renormalises whatever the config says.
        config.ignore("norm_topk_prob")
        experts = Experts(*read_experts(config, 60, 4), config.size("moe_intermediate_size", 1408), True)
    else:
        inter = config.size("moe_intermediate_size", 768)
        experts = Experts(*read_experts(config, 128, 8), inter, config.flag("norm_topk_prob"))
    _add_experts(config, model, defaults, experts)
    add_cases(model, plan)


families: dict[str, Family] = {
    "qwen2": partial(qwen2, _QWEN2),
    "qwen3": partial(qwen3, _QWEN3),
    "qwen2_moe": qwen2_moe,
    "qwen3_moe": partial(qwen3_moe, _QWEN3_MOE),
    **dict.fromkeys(
        ("qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text"), partial(qwen2, _QWEN2_VL)
    ),
    "qwen3_vl_text": partial(qwen3, _QWEN3_VL),
    "qwen3_vl_moe_text": partial(qwen3_moe, _QWEN3_VL_MOE),
}
