"""The cases against the layers that transformers builds from the same config, on the meta device."""

import json

import pytest
import torch
from layers import assert_decoder_matches, assert_encoder_matches
from model_files import SMALL, convert
from published import LATENT, MAMBA, MODELS, yarn

pytestmark = pytest.mark.libraries

DECODERS = (
    *("llama", "mistral", "ministral3", "mixtral", "qwen2", "qwen3", "qwen2_moe", "qwen3_moe"),
    *("gemma", "gemma2", "gemma3_text", "llama4_text", "bloom", "gpt2", "gpt_oss", "phi3"),
    *("deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa", "kimi_linear", "qwen3_next"),
    *("mamba2", "nemotron_h", "granitemoehybrid", "bamba", "falcon_h1"),
)
NESTED = (
    *("llava", "mistral3", "paligemma", "gemma3", "kimi_k25"),
    *("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"),
)
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 56}
SLIDING = {"use_sliding_window": True, "sliding_window": 40}
GROUPS = {"n_routed_experts": 12, "num_experts_per_tok": 3, "n_group": 4, "topk_group": 2}
GROUPS |= {"num_key_value_heads": 8}
NARROW = {key: size // 8 for key, size in LATENT.items()} | {"v_head_dim": 24}
HYBRID = {**SMALL, "mamba_n_heads": 6, "layer_types": ["mamba", "attention"] * 2}
CHANGED = [
    ("llama", {**SMALL, "head_dim": 20, "attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}),
    ("llama", {**SMALL, "rope_theta": 5e5, "rms_norm_eps": 3e-5}),
    ("mistral", {**SMALL, "sliding_window": None}),
    ("ministral", {**SMALL, "head_dim": 16, "layer_types": ["sliding_attention", "full_attention"] * 2}),
    ("mixtral", {**SMALL, "num_local_experts": 4, "sliding_window": 40}),
    ("qwen2", {**SMALL, **SLIDING, "max_window_layers": 2}),
    ("qwen2", {**SMALL, "sliding_window": 40, "max_window_layers": 2}),
    ("qwen3", {**SMALL, **SLIDING, "max_window_layers": 4, "attention_bias": True}),
    ("qwen2_moe", {**SMALL, **EXPERTS, **SLIDING, "shared_expert_intermediate_size": 72}),
    ("qwen3_moe", {**SMALL, **EXPERTS, **SLIDING, "mlp_only_layers": [1], "norm_topk_prob": True}),
    ("qwen3_moe", {**SMALL, **EXPERTS, "decoder_sparse_step": 5}),
    ("gemma", {**SMALL, "hidden_act": "gelu"}),
    ("gemma2", {**SMALL, "query_pre_attn_scalar": 144, "attn_logit_softcapping": None}),
    ("gemma3_text", {**SMALL, "sliding_window_pattern": 2, "rope_theta": 2e6, "rope_local_base_freq": 2e4}),
    ("llama4_text", {**SMALL, "interleave_moe_layer_step": 2, "intermediate_size_mlp": 200}),
    ("bloom", {"n_embed": 96, "num_attention_heads": 12}),
    ("gpt2", {"n_inner": 1000, "activation_function": "relu", "scale_attn_weights": False}),
    ("qwen3", {**SMALL, "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.5}}),
    ("deepseek_v2", {**SMALL, **GROUPS, "q_lora_rank": None, "topk_method": "group_limited_greedy"}),
    ("deepseek_v2", {"num_experts_per_tok": 6, "rope_scaling": yarn(40, 32) | {"mscale_all_dim": 0.707}}),
    ("deepseek_v3", {**SMALL, **GROUPS, **NARROW, "norm_topk_prob": False, "attention_bias": True}),
    ("glm4_moe", {"head_dim": 128}),
    ("kimi_linear", {"linear_attn_config": {"num_heads": 6, "head_dim": 24}, "q_lora_rank": 40, **NARROW}),
    ("qwen3_next", {**SMALL, **EXPERTS, "linear_value_head_dim": 24, "mlp_only_layers": [0]}),
    ("qwen3_next", {**SMALL, "full_attention_interval": 1, "norm_topk_prob": False}),
    ("gpt_oss", {**SMALL, "swiglu_limit": 5.0, "attention_bias": False, "num_experts_per_tok": 3}),
    ("phi3", {**SMALL, "pad_token_id": 0, "sliding_window": 40}),
    ("nemotron_h", {"hybrid_override_pattern": "ME", "moe_latent_size": 512, "use_bias": True}),
    ("granitemoehybrid", {**HYBRID, "num_local_experts": 0, "position_embedding_type": "rope"}),
    ("bamba", {**MAMBA, "attn_layer_indices": [9, 18], "mamba_n_groups": 4, "mamba_proj_bias": True}),
    ("falcon_h1", {**MAMBA, "mamba_rms_norm": True, "mamba_n_groups": 2, "head_dim": 64}),
]
# transformers has no model type for Kimi K2, whose layers are DeepSeek-V3's.
STAND_INS = {"kimi_k2": "deepseek_v3"}


def load(transformers, folder, config):
    """Writes the config as it is, and gives what transformers makes of it."""
    (folder / "config.json").write_text(json.dumps(config))
    return transformers.AutoConfig.from_pretrained(folder)


def build(transformers, config):
    """The language model, and the vision encoder if cases are written for it."""
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(
            config if "qwen" in config.model_type else config.get_text_config()
        )
    return getattr(model, "language_model", model), getattr(model, "visual", None)


def assert_both_spellings_match(transformers, folder, given):
    # The first has old spellings and leaves the rest to the family's defaults.
    name = ("--name", "model")
    sparse = convert(folder, given, *name)
    config = load(
        transformers, folder, given | {"model_type": STAND_INS.get(given["model_type"], given["model_type"])}
    )
    config.save_pretrained(folder)
    saved = convert(folder, None, *name)
    assert [case.id for case in sparse.cases] == [case.id for case in saved.cases]
    assert not saved.section("In the config but not read")
    decoder, encoder = build(transformers, config)
    assert_decoder_matches(saved.part(vision=False), decoder, config.get_text_config())
    if encoder:
        assert_encoder_matches(saved.part(vision=True), encoder)


@pytest.mark.parametrize(("model_type", "changes"), [*((name, {}) for name in DECODERS), *CHANGED])
def test_a_config_as_written_and_as_transformers_saves_it(transformers, tmp_path, model_type, changes):
    assert_both_spellings_match(transformers, tmp_path, {"model_type": model_type, **changes})


@pytest.mark.parametrize("name", MODELS)
def test_a_published_config_and_the_same_saved_again(transformers, tmp_path, name):
    assert_both_spellings_match(transformers, tmp_path, MODELS[name])


@pytest.mark.parametrize("model_type", NESTED)
def test_a_language_model_under_text_config(transformers, tmp_path, model_type):
    config = transformers.AutoConfig.for_model(model_type)
    config.save_pretrained(tmp_path)
    saved = convert(tmp_path, None)
    decoder, encoder = build(transformers, config)
    assert_decoder_matches(saved.part(vision=False), decoder, config.text_config)
    if encoder:
        assert_encoder_matches(saved.part(vision=True), encoder)
    if model_type.startswith(("qwen", "gemma")):
        text = {"model_type": config.text_config.model_type}
        sparse = convert(tmp_path, {"model_type": model_type, "text_config": text, "vision_config": {}})
        assert [case.id for case in sparse.cases] == [case.id for case in saved.cases]


@pytest.mark.parametrize("model_type", ["llama", "mistral", "qwen2", "qwen3", "gemma2"])
def test_the_split_is_that_of_transformers_own_plan(transformers, tmp_path, model_type):
    config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=1)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    shards = set()
    for name, way in config.base_model_tp_plan.items():
        if way in ("colwise", "rowwise"):
            rows, columns = model.get_submodule(name.replace("*", "0")).weight.shape
            shards.add((columns, rows // 4) if way == "colwise" else (columns // 4, rows))
    assert len(shards) >= 4
    assert shards <= convert(tmp_path, None, "--tp", 4).values("linear", "in_features", "out_features")
