"""Qwen 1.5 to 3.5: dense, with experts, with gated delta rules, and with a vision encoder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Attention, Decoder, DeltaRule, Experts
from ._qwen_vision import add_vision
from ._reading import (
    FULL,
    LINEAR,
    Defaults,
    layers,
    read_attention,
    read_attention_bias,
    read_decoder,
    read_layer_types,
    read_windows,
)
from ._rotary import read_rotary
from ._routers import place_experts, read_experts


def _multimodal(defaults: Defaults, *sections: int) -> Defaults:
    return replace(defaults, sections=sections, interleaved_sections=True)


_QWEN2 = Defaults(4096, 22016, heads=32, kv_heads=32, vocab=151936, context=32768)
_QWEN3 = replace(_QWEN2, head_dim=128)
_QWEN2_MOE = Defaults(2048, 5632, heads=16, kv_heads=16, vocab=151936, context=32768, layers=24)
_QWEN3_MOE = replace(_QWEN2_MOE, inter=6144, heads=32, kv_heads=4)
_QWEN2_VL = Defaults(8192, 29568, 64, 8, 152064, 32768, layers=80, eps=1e-5, base=1e6, sections=(16, 24, 24))
_QWEN3_VL = _multimodal(replace(_QWEN3, context=128000, base=500_000.0), 24, 20, 20)
_QWEN3_VL_MOE = _multimodal(replace(_QWEN2_MOE, context=128000, base=500_000.0), 24, 20, 20)
_QWEN3_NEXT = replace(_QWEN2_MOE, kv_heads=2, layers=48, head_dim=256, rotated=0.25)
_QWEN3_5 = _multimodal(replace(_QWEN3_NEXT, hidden=4096, inter=12288, kv_heads=4, vocab=248320), 11, 11, 10)
_QWEN3_5_MOE = replace(_QWEN3_5, hidden=2048, inter=0, kv_heads=2, layers=40)

Slides = Callable[[int, int], bool]
"""Whether a layer has the window, from its index and `max_window_layers`."""


def _read(
    config: Config, plan: Plan, defaults: Defaults, slides: Slides = lambda at, most: at >= most
) -> tuple[Decoder, Attention]:
    model = read_decoder(config, plan, defaults)
    attention = read_attention(config, model, defaults)
    read_rotary(config, plan, model, defaults)
    window, sliding = None, [False]
    # Most configs state a window and switch it off.
    if config.flag("use_sliding_window"):
        window = config.optional_size("sliding_window", 4096)
        most = config.size("max_window_layers", 80 if defaults is _QWEN2_VL else 28, minimum=0)
        sliding = [slides(layer, most) for layer in layers(config, defaults)]
    attention.windows = read_windows(config, plan, window, sliding)
    return model, attention


def _read_hybrid(config: Config, plan: Plan, defaults: Defaults) -> Decoder:
    """Most layers have a gated delta rule, and the others gated attention."""
    model = read_decoder(config, plan, defaults)
    model.norm.weight_offset = 1.0
    attention = read_attention(config, model, defaults)
    read_attention_bias(config, attention)
    attention.qk_norm = True
    attention.output_gate = not config.has("attn_output_gate") or config.flag("attn_output_gate")
    read_rotary(config, plan, model, defaults)
    heads, key_heads = config.size("linear_num_value_heads", 32), config.size("linear_num_key_heads", 16)
    if heads % key_heads:
        raise config.error("linear_num_key_heads", f"{key_heads} does not divide the {heads} value heads")
    dims = config.size("linear_key_head_dim", 128), config.size("linear_value_head_dim", 128)
    width = config.size("linear_conv_kernel_dim", 4, minimum=2)
    if not (types := read_layer_types(config, plan, {FULL, LINEAR})):
        period = config.size("full_attention_interval", 4)
        types = {LINEAR if (layer + 1) % period else FULL for layer in layers(config, defaults)}
    config.ignore("full_attention_interval")
    if LINEAR in types:
        model.recurrent = DeltaRule(heads, key_heads, *dims, width, joined=defaults is _QWEN3_NEXT)
    if FULL not in types:
        model.attention = model.rotary = None
    return model


def _with_shared_expert(config: Config, count: int, chosen: int, inter: int, shared: int) -> Experts:
    return Experts(
        *read_experts(config, count, chosen),
        config.size("moe_intermediate_size", inter),
        renormalize=True,
        shared_inter=config.size("shared_expert_intermediate_size", shared, minimum=0),
        shared_gate=True,
    )


def _place_experts(config: Config, model: Decoder, defaults: Defaults, experts: Experts) -> None:
    step, dense = config.size("decoder_sparse_step", 1), set(config.indices("mlp_only_layers"))
    place_experts(
        model, experts, [at not in dense and (at + 1) % step == 0 for at in layers(config, defaults)]
    )


def _finish(config: Config, plan: Plan, model: Decoder) -> None:
    add_cases(model, plan)
    add_vision(config, plan)


def qwen2(defaults: Defaults, config: Config, plan: Plan) -> None:
    model, attention = _read(config, plan, defaults)
    attention.qkv_bias = True
    _finish(config, plan, model)


def qwen3(defaults: Defaults, config: Config, plan: Plan) -> None:
    model, attention = _read(config, plan, defaults)
    read_attention_bias(config, attention)
    attention.qk_norm = True
    _finish(config, plan, model)


def qwen2_moe(config: Config, plan: Plan) -> None:
    model, attention = _read(config, plan, _QWEN2_MOE, lambda at, most: at % 2 == 0 and at < most)
    attention.qkv_bias = config.flag("qkv_bias", True)
    experts = _with_shared_expert(config, 60, 4, 1408, 5632)
    experts.renormalize = config.flag("norm_topk_prob")
    _place_experts(config, model, _QWEN2_MOE, experts)
    _finish(config, plan, model)


def qwen3_moe(defaults: Defaults, config: Config, plan: Plan) -> None:
    model, attention = _read(config, plan, defaults, lambda at, most: True)
    read_attention_bias(config, attention)
    attention.qk_norm = True
    if defaults is _QWEN3_VL_MOE:
        # Its router renormalises whatever the config says.
        config.ignore("norm_topk_prob")
        experts = Experts(*read_experts(config, 60, 4), config.size("moe_intermediate_size", 1408), True)
    else:
        inter = config.size("moe_intermediate_size", 768)
        experts = Experts(*read_experts(config, 128, 8), inter, config.flag("norm_topk_prob"))
    _place_experts(config, model, defaults, experts)
    _finish(config, plan, model)


def qwen3_next(config: Config, plan: Plan) -> None:
    model = _read_hybrid(config, plan, _QWEN3_NEXT)
    experts = _with_shared_expert(config, 512, 10, 512, 512)
    experts.renormalize = config.flag("norm_topk_prob", True)
    _place_experts(config, model, _QWEN3_NEXT, experts)
    _finish(config, plan, model)


def qwen3_5(config: Config, plan: Plan) -> None:
    _finish(config, plan, _read_hybrid(config, plan, _QWEN3_5))


def qwen3_5_moe(config: Config, plan: Plan) -> None:
    model = _read_hybrid(config, plan, _QWEN3_5_MOE)
    model.experts = _with_shared_expert(config, 256, 8, 512, 512)
    # Every layer has the experts, and their router always renormalises.
    config.ignore("intermediate_size", "norm_topk_prob")
    _finish(config, plan, model)


_MULTIMODAL: dict[str, Family] = {
    **dict.fromkeys(("qwen2_vl", "qwen2_5_vl"), partial(qwen2, _QWEN2_VL)),
    "qwen3_vl": partial(qwen3, _QWEN3_VL),
    "qwen3_vl_moe": partial(qwen3_moe, _QWEN3_VL_MOE),
    "qwen3_5": qwen3_5,
    "qwen3_5_moe": qwen3_5_moe,
}
families: dict[str, Family] = {
    "qwen2": partial(qwen2, _QWEN2),
    "qwen3": partial(qwen3, _QWEN3),
    "qwen2_moe": qwen2_moe,
    "qwen3_moe": partial(qwen3_moe, _QWEN3_MOE),
    "qwen3_next": qwen3_next,
    **{name + suffix: family for name, family in _MULTIMODAL.items() for suffix in ("", "_text")},
}
