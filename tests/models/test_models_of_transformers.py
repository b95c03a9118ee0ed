"""The cases against the layers that transformers builds from the same config, on the meta device."""

import json

import pytest
import torch
from model_files import SMALL, convert

pytestmark = pytest.mark.libraries

DECODERS = (
    *("llama", "mistral", "ministral3", "mixtral", "qwen2", "qwen3", "qwen2_moe", "qwen3_moe"),
    *("gemma", "gemma2", "gemma3_text", "llama4_text", "bloom", "gpt2"),
)
NESTED = ("llava", "mistral3", "paligemma", "gemma3", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe")
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 56}
SLIDING = {"use_sliding_window": True, "sliding_window": 40}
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
]
ACTIVATIONS = {
    "relu": torch.relu,
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": torch.nn.GELU("tanh"),
}


@pytest.mark.parametrize(("model_type", "changes"), [*((name, {}) for name in DECODERS), *CHANGED])
def test_a_config_as_written_and_as_transformers_saves_it(transformers, tmp_path, model_type, changes):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type, **changes}))
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    # The first has old spellings and leaves the rest to the family's defaults.
    sparse = convert(tmp_path, None)
    config.save_pretrained(tmp_path)
    saved = convert(tmp_path, None)
    assert [case.id for case in sparse.cases] == [case.id for case in saved.cases]
    assert not saved.section("In the config but not read")
    assert_matches(saved, model, config)


@pytest.mark.parametrize("model_type", NESTED)
def test_a_language_model_under_text_config(transformers, tmp_path, model_type):
    config = transformers.AutoConfig.for_model(model_type)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    saved = convert(tmp_path, None)
    assert_matches(saved, model.language_model, config.text_config)
    if model_type.startswith(("qwen", "gemma")):
        sparse = convert(tmp_path, {"text_config": {"model_type": config.text_config.model_type}})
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


def assert_matches(written, model, config):
    modules = dict(model.named_modules())

    def named(*endings):
        return [each for name, each in modules.items() if name.rpartition(".")[2] in endings]

    attentions = named("self_attn", "self_attention", "attn")
    assert_products_match(written, modules, attentions, config)
    assert_attention_matches(written, attentions, config)

    norms = [each for each in modules.values() if "Norm" in type(each).__name__]
    found = {
        (
            len(each.weight) if hasattr(each, "weight") else config.head_dim,
            getattr(each, "eps", None) or each.variance_epsilon,
        )
        for each in norms
    }
    kind = "layer_norm" if isinstance(norms[0], torch.nn.LayerNorm) else "rms_norm"
    assert written.values(kind, "hidden", "eps") == found

    x = torch.linspace(-4, 4, 33, dtype=torch.float64)
    (activation,) = written.values("activation", "kind")
    assert torch.allclose(
        named("act_fn", "act", "gelu_impl", "activation_fn")[0](x), ACTIVATIONS[activation](x), atol=1e-6
    )

    tables = getattr(config, "rope_parameters", None) or {}
    tables = [tables] if "rope_theta" in tables else tables.values()
    assert written.values("rope_table", "base") == {each["rope_theta"] for each in tables}
    routers = [each for each in named("gate") if hasattr(each, "top_k")]
    assert written.values("moe_topk", "experts", "k", "renormalize") == {
        (len(each.weight), each.top_k, getattr(each, "norm_topk_prob", True)) for each in routers
    }


def assert_products_match(written, modules, attentions, config):
    dense, grouped = {(config.hidden_size, config.vocab_size, False)}, set()
    for module in modules.values():
        for weight in module.parameters(recurse=False) if not isinstance(module, torch.nn.Embedding) else ():
            stored_transposed = type(module).__name__ in ("Conv1D", "Llama4TextExperts")
            sizes = tuple(weight.shape[-2:] if stored_transposed else weight.shape[:-3:-1])
            if weight.dim() == 2:
                dense.add((*sizes, getattr(module, "bias", None) is not None))
            elif weight.dim() == 3:
                grouped.add((len(weight), *sizes))
    if hasattr(first := attentions[0], "q_proj"):
        joined = first.q_proj.out_features + 2 * first.k_proj.out_features
        dense.add((config.hidden_size, joined, first.q_proj.bias is not None))
    assert written.values("linear", "in_features", "out_features", "bias") == dense
    assert written.values("grouped_linear", "experts", "in_features", "out_features") == grouped


def assert_attention_matches(written, attentions, config):
    heads = config.num_attention_heads
    found = set()
    for layer in attentions:
        # Mistral's layers read the window from the config at each call.
        window = getattr(layer, "sliding_window", None)
        window = (
            config.sliding_window if config.model_type in ("mistral", "ministral3", "mixtral") else window
        )
        scale = getattr(layer, "scaling", None) or layer.inv_norm_factor
        kv_heads = heads // getattr(layer, "num_key_value_groups", 1)
        softcap = getattr(layer, "attn_logit_softcapping", None)
        found.add(
            (heads, kv_heads, layer.head_dim, window - 1 if window else None, softcap, round(scale, 12))
        )
    for op in ("attention", "attention_varlen", "paged_attention"):
        cases = written.values(op, "heads", "kv_heads", "head_dim", "window_left", "softcap", "scale")
        assert {(*each[:-1], round(each[-1] or each[2] ** -0.5, 12)) for each in cases} == found
        assert written.values(op, "alibi") == {config.model_type == "bloom"}
