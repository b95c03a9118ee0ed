"""Refusing a config whose unread keys show that its layers are not those of the family that read it."""

from __future__ import annotations

from fnmatch import fnmatchcase

from kconform.models.config import Config

# Parts that a model has or lacks. A family that reads any key of a part knows that part.
_PARTS = {
    "experts": ("*_experts", "*experts_per_tok*", "moe_intermediate_size", "moe_*top*k", "moe_k"),
    "a width of the experts' own": ("*expert_hidden_size", "moe_latent_size"),
    "latent attention": ("*_lora_rank", "qk_*_head_dim"),
    "sparse attention": ("index_topk", "index_n_heads", "dsa_config", "sparse_attention_config"),
    "recurrent layers": (
        *("mamba_*", "ssm_*", "linear_*_head*", "linear_attn_config", "linear_conv_*", "conv_kernel"),
        *("conv_L_cache", "hybrid_override_pattern", "state_size", "attn_type_list"),
    ),
    "cross-attention": ("cross_attention_layers", "is_encoder_decoder"),
}
# Published configs carry such keys astray, so they count only where --family overrules the model_type.
_SETTINGS = {
    "other sizes": (
        *("d_model", "n_embd", "n_embed", "dim", "d_ff", "ffn_dim", "ffn_hidden_size", "hidden_size*"),
        *("*intermediate_size*", "*head_dim", "kv_channels", "*_heads", "n_head", "multi_query*"),
    ),
    "other attention": (
        *("sliding_window", "attention_chunk_size", "layer_types", "layers_block_type", "alibi"),
        *("*qk_*norm", "attn_logit_softcapping", "query_pre_attn_scalar", "attention_multiplier"),
        *("rotary_dim", "rotary_pct", "clip_qkv"),
    ),
    "another activation": ("swiglu_limit", "hidden_activation", "activation_function"),
    "another norm": ("layer_norm_eps*", "rms_norm_eps"),
}


def refuse_other_architecture(config: Config, family: str, borrowed: bool, better: str | None) -> None:
    """`borrowed`: the family is not the config's own. `better` is its own, if that is a known one."""
    found: dict[str, list[str]] = {}
    for what, patterns in (_PARTS | _SETTINGS if borrowed else _PARTS).items():
        keys = [(key, value) for key, value in config.items() if any(fnmatchcase(key, p) for p in patterns)]
        unread = [key for key, value in keys if _is_on(key, value) and not config.was_read(key)]
        if unread and (borrowed or not any(config.was_read(key) for key, _ in keys)):
            found[what] = unread
    if not found:
        return
    parts = "; ".join(f"{what} ({', '.join(keys)})" for what, keys in found.items())
    advice = (
        f"Leave out --family, since {better} is a known type"
        if borrowed and better
        else "If these keys change no kernel, take them out of a copy of the config"
    )
    first = next(iter(found.values()))[0]
    raise config.error(first, f"the family {family} would give wrong cases. The model has {parts}. {advice}")


def _is_on(key: str, value: object) -> bool:
    if isinstance(value, list):
        return any(each not in ("full_attention", "attention") for each in value)
    # One expert is a plain MLP.
    return bool(value) and not (key.endswith("_experts") and value == 1)
