"""Mamba-2 and its hybrids with attention: Nemotron-H, Granite 4, Bamba and Falcon-H1."""

from __future__ import annotations

from dataclasses import replace

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Decoder, Experts, StateSpace
from ._reading import (
    FULL,
    LINEAR,
    Defaults,
    even_heads,
    layers,
    read_attention,
    read_attention_bias,
    read_decoder,
    read_layer_types,
)
from ._rotary import ignore_rotary, read_rotary
from ._routers import EXPERTS, RouterDefaults, read_experts, read_grouped_router

_MAMBA2 = Defaults(4096, 0, heads=128, kv_heads=None, vocab=32768, context=1 << 20, layers=64, eps=1e-5)
_NEMOTRON = Defaults(4096, 21504, 32, 8, 131072, 4096, head_dim=128, eps=1e-5, activation="relu2")
_NEMOTRON_ROUTER = RouterDefaults(8, 2, 7688, factor=1.0)
_NEMOTRON_LAYERS = {"M": LINEAR, "*": FULL, "-": "mlp", "E": "moe"}
_GRANITE = Defaults(4096, 11008, heads=32, kv_heads=None, vocab=32000, context=2048)
_BAMBA = Defaults(4096, 14336, heads=32, kv_heads=8, vocab=128000, context=262144, eps=1e-5, rotated=0.5)
_FALCON = replace(_BAMBA, context=8192, rotated=1.0)
_LAYER_TYPES = "layer_types|layers_block_type"
_STEP_LIMIT = "time_step_limit|mamba_dt_limit"
# How the weights start, and how one implementation goes about its work.
_NO_KERNEL = (
    *("time_step_*", "mamba_dt_*", "rescale_prenorm_residual", "*chunk_size", "use_mamba_kernels"),
    *("*expand", "mamba_ssm_cache_dtype", "z_loss_coefficient", "init_method"),
)


def _checked(
    config: Config, plan: Plan, layer: StateSpace, groups_key: str, activation_key: str
) -> StateSpace:
    if layer.heads % layer.groups:
        raise config.error(groups_key, f"{layer.groups} groups do not divide the {layer.heads} Mamba heads")
    if (name := config.text(activation_key).lower()) not in ("", "silu", "swish"):
        plan.lacks(f"the activation {name!r} after the convolution: the cases have silu")
    limits = config.raw(_STEP_LIMIT)
    # transformers 5 writes infinity as an object.
    if isinstance(limits, list) and any(
        isinstance(each, (int, float)) and 0 < each < 1e30 for each in limits
    ):
        plan.lacks("clamping the steps of the scan (time_step_limit)")
    if config.has("residual_in_fp32") and config.flag("residual_in_fp32"):
        plan.lacks("a norm with a float32 residual (residual_in_fp32): the cases have one dtype")
    config.ignore(*_NO_KERNEL)
    return layer


def _read_plain(config: Config, plan: Plan, prefix: str) -> StateSpace:
    """The keys of the first Mamba-2 configs. Nemotron-H puts a prefix before some."""
    bias, groups_key = config.flag("use_bias"), "n_groups|mamba_n_groups|mamba_num_groups"
    config.ignore("mamba_proj_bias")
    layer = StateSpace(
        config.size(f"{prefix}num_heads", 128),
        config.size(f"{prefix}head_dim", 64),
        config.size(groups_key, 8),
        config.size("ssm_state_size|mamba_state_dim" if prefix else "state_size", 128),
        config.size("conv_kernel|mamba_d_conv", 4, minimum=2),
        config.flag("use_conv_bias|mamba_conv_bias", True),
        bias,
        bias,
    )
    return _checked(config, plan, layer, groups_key, f"{prefix}hidden_act")


def _read_prefixed(config: Config, plan: Plan, model: Decoder, channels: int | None = None) -> StateSpace:
    """The keys that Bamba brought in."""
    heads, bias = config.size("mamba_n_heads", 128), config.flag("mamba_proj_bias")
    channels = channels or int(config.number("mamba_expand", 2) * model.hidden)
    head_dim = even_heads(config, "mamba_n_heads", channels, heads)
    if config.text("mamba_d_head") not in ("", "auto") and config.size("mamba_d_head", 1) != head_dim:
        raise config.error(
            "mamba_d_head", f"{heads} heads over {channels} channels have a size of {head_dim}"
        )
    layer = StateSpace(
        heads,
        head_dim,
        config.size("mamba_n_groups", 1),
        config.size("mamba_d_state", 256),
        config.size("mamba_d_conv", 4, minimum=2),
        config.flag("mamba_conv_bias", True),
        bias,
        bias,
    )
    return _checked(config, plan, layer, "mamba_n_groups", "hidden_act")


def _keep_layers(model: Decoder, types: set[str]) -> None:
    if FULL not in types:
        model.attention = model.rotary = None
    if LINEAR not in types:
        model.recurrent = None


def mamba2(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _MAMBA2, eps_key="layer_norm_epsilon")
    model.recurrent = _read_plain(config, plan, "")
    config.ignore("intermediate_size", "norm_before_gate", "rms_norm")
    add_cases(model, plan)


def nemotron_h(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _NEMOTRON, "mlp_hidden_act", "layer_norm_epsilon")
    model.mlp.gated, model.mlp.bias = False, config.flag("mlp_bias")
    # The first configs have another name for a head's size.
    head_dim = config.size("attention_head_dim", 128) if config.has("attention_head_dim") else 128
    read_attention(config, model, replace(_NEMOTRON, head_dim=head_dim))
    ignore_rotary(config)
    config.ignore("hidden_act", "rms_norm_eps", "norm_eps", "moe_shared_expert_overlap")
    model.recurrent = _read_plain(config, plan, "mamba_")

    pattern = config.text("hybrid_override_pattern")
    if others := sorted(set(pattern) - set(_NEMOTRON_LAYERS)):
        raise config.error(
            "hybrid_override_pattern", f"{others[0]!r} is none of {' '.join(_NEMOTRON_LAYERS)}"
        )
    known = set(_NEMOTRON_LAYERS.values())
    types = read_layer_types(config, plan, known, _LAYER_TYPES) or {
        _NEMOTRON_LAYERS[each] for each in pattern
    }
    _keep_layers(model, types := types or known)
    model.inter = model.inter if "mlp" in types else None
    if "moe" in types:
        experts = model.experts = read_grouped_router(config, _NEMOTRON_ROUTER)
        experts.shared_inter = config.size("moe_shared_expert_intermediate_size", 7688)
        experts.width = config.optional_size("moe_latent_size") if config.has("moe_latent_size") else None
    else:
        config.ignore("*expert*", "moe_*", "n_group", "topk_group", "norm_topk_prob", "routed_scaling_factor")
    add_cases(model, plan)


def granite(config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, _GRANITE)
    attention = read_attention(config, model, _GRANITE)
    read_attention_bias(config, attention)
    attention.scales = [config.number("attention_multiplier", 1.0)]
    if config.text("position_embedding_type") == "rope":
        read_rotary(config, plan, model, _GRANITE)
    else:
        ignore_rotary(config)
    model.recurrent = _read_prefixed(config, plan, model)
    _keep_layers(model, read_layer_types(config, plan, {FULL, LINEAR}, _LAYER_TYPES) or {LINEAR})
    if config.size(EXPERTS, 8, minimum=0):
        model.experts = Experts(*read_experts(config, 8, 2), model.inter or 0, renormalize=True)
    # Every layer has the shared MLP, beside any experts.
    model.inter = config.size("shared_intermediate_size", 1024, minimum=0)
    model.mlp.joined = model.has_multipliers = True
    config.ignore("*_multiplier", "logits_scaling", "num_experts_per_tok", "normalization_function")
    add_cases(model, plan)


def _read_with_rotary(config: Config, plan: Plan, defaults: Defaults) -> Decoder:
    model = read_decoder(config, plan, defaults)
    read_attention_bias(config, read_attention(config, model, defaults))
    read_rotary(config, plan, model, defaults)
    model.mlp.bias = config.flag("mlp_bias")
    return model


def bamba(config: Config, plan: Plan) -> None:
    model = _read_with_rotary(config, plan, _BAMBA)
    model.recurrent = _read_prefixed(config, plan, model)
    config.ignore("attn_rotary_emb")
    attending = set(config.indices("attn_layer_indices"))
    _keep_layers(model, {FULL if layer in attending else LINEAR for layer in layers(config, _BAMBA)})
    add_cases(model, plan)


def falcon_h1(config: Config, plan: Plan) -> None:
    """Every layer has both attention and Mamba."""
    model = _read_with_rotary(config, plan, _FALCON)
    layer = model.recurrent = _read_prefixed(config, plan, model, config.optional_size("mamba_d_ssm", 1024))
    layer.out_bias = config.flag("projectors_bias")
    gate_first = not config.flag("mamba_norm_before_gate", True)
    layer.gate_first = gate_first if config.flag("mamba_rms_norm") else None
    model.has_multipliers = True
    config.ignore(
        "*_multiplier", "*_multipliers", "mamba_use_mlp", "mlp_expansion_factor", "attn_layer_indices"
    )
    add_cases(model, plan)


families: dict[str, Family] = {
    "mamba2": mamba2,
    "nemotron_h": nemotron_h,
    "granitemoehybrid": granite,
    "bamba": bamba,
    "falcon_h1": falcon_h1,
}
