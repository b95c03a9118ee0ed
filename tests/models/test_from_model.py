import json

import pytest
from model_files import SMALL, SUITES, convert, from_model
from published import MODELS

from kconform.checks.capability import STANDARD_ELEMENTS, host_bytes
from kconform.contract.inputs import footprint

LLAMA = {"model_type": "llama", **SMALL, "rms_norm_eps": 1e-5, "torch_dtype": "bfloat16"}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 48}
CONFIGS = {
    "llama": LLAMA,
    "mistral": {"model_type": "mistral", **SMALL, "sliding_window": 32, "dtype": "float16"},
    "qwen3_moe": {"model_type": "qwen3_moe", **SMALL, **EXPERTS, "dtype": "bfloat16"},
    "gemma2": {"model_type": "gemma2", **SMALL, "head_dim": 16, "sliding_window": 32},
    "bloom": {"model_type": "bloom", "n_embed": 96, "num_attention_heads": 6, "vocab_size": 500},
    "gpt2": {"model_type": "gpt2", "n_embd": 96, "n_head": 4, "vocab_size": 501, "dtype": "float16"},
}


def test_tensor_parallelism_splits_heads_widths_and_the_vocabulary(tmp_path):
    written = convert(tmp_path, LLAMA, "--tp", 4)
    assert {case.dtype for case in written.cases if "vocab" not in case.shapes and case.op != "softmax"} == {
        "bfloat16"
    }
    assert written.values("paged_attention", "heads", "kv_heads", "head_dim") == {(2, 1, 12)}
    assert written.values("ffn", "hidden", "inter", "activation", "gated") == {(96, 40, "silu", True)}
    assert written.values("linear", "in_features", "out_features") == {
        *((96, 24), (96, 12), (96, 48), (24, 96)),
        *((96, 40), (40, 96), (96, 251)),
    }
    assert written.values("rms_norm", "hidden", "eps") == {(96, 1e-5)}
    assert written.values("all_reduce", "ranks", "hidden") == {(4, 96)}
    assert written.values("attention", "seq_q", named="decode") == {1}
    assert "a copy of one" in written.section("Choices") and "padded" in written.section("Choices")


def test_old_new_and_nested_spellings_make_the_same_cases(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8.0}
    old = {**LLAMA, "rope_theta": 5e5, "rope_scaling": {"type": "llama3", "factor": 8.0}}
    new = {
        **LLAMA,
        "torch_dtype": None,
        "dtype": "bfloat16",
        "rope_parameters": {**scaling, "rope_theta": 5e5},
    }
    nested = {"model_type": "llava", "dtype": "bfloat16", "text_config": {**new, "dtype": None}}
    first, *others = (convert(tmp_path, config) for config in (old, new, nested))
    assert first.values("rope_table", "base") == {5e5}
    for written in (first, *others):
        assert [case.id for case in written.cases] == [case.id for case in first.cases]
        assert written.values("rope_table", "scaling", "factor") == {("llama3", 8.0)}


def test_old_gemma3_configs_have_two_kinds_of_layer(tmp_path):
    text = {"model_type": "gemma3_text", **SMALL, "sliding_window": 64, "sliding_window_pattern": 2}
    text |= {"rope_theta": 2e6, "rope_local_base_freq": 2e4, "rope_scaling": {"rope_type": "linear"}}
    written = convert(tmp_path, {"model_type": "gemma3", "text_config": text, "vision_config": {}})
    assert written.values("rope_table", "base") == {2e6, 2e4}
    assert written.values("paged_attention", "window_left", "scale") == {(None, 1 / 16), (63, 1 / 16)}
    assert min(written.values("paged_attention", "seq", named="sliding")) > 64
    assert "vision_config" in written.section("Not covered")
    assert "text_config.head_dim = 256" in written.section("Not in the config")


def test_nothing_is_guessed_or_dropped_in_silence(tmp_path):
    config = {"model_type": "llama", **SMALL, "hidden_act": "xielu", "residual_multiplier": 0.2}
    config["rope_scaling"] = {"type": "dynamic", "factor": 2.0}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "aqlm"}})
    )
    written = convert(tmp_path, None)
    assert not written.values("ffn", "inter")
    for feature in ("xielu", "aqlm", "dynamic scaling"):
        assert feature in written.section("Not covered")
    ops = {case.op for case in written.cases}
    assert f"Covered {len(ops)} of the model's {len(ops) + 3} kinds of kernel" in from_model(tmp_path).stderr
    for assumed in ("rms_norm_eps = 1e-06", "rope_theta = 10000.0", 'dtype = "float32"'):
        assert assumed in written.section("Not in the config")
        assert assumed in from_model(tmp_path).stderr
    assert written.section("In the config but not read").endswith(": - residual_multiplier")


def test_what_is_large_waits_for_level_full(tmp_path):
    large = {"hidden_size": 16384, "intermediate_size": 53248, "num_attention_heads": 128}
    written = convert(tmp_path, {**LLAMA, **large, "max_position_embeddings": 1 << 20})
    for case in written.cases:
        assert case.level == "full" or footprint(SUITES.op(case.op), case.settings()) <= STANDARD_ELEMENTS
    assert max(written.values("paged_attention", "seq")) == 1 << 20
    assert written.values("ffn", "inter") == {53248} and "ffn mlp_decode" in written.section("At level full")


def test_a_layer_too_large_for_a_host_is_also_cut_and_keeps_its_widths(tmp_path):
    written = convert(tmp_path, MODELS["DeepSeek-V3"], "--train")
    sizes = ("hidden", "inter", "experts", "k")
    assert written.values("fused_moe", *sizes) == {(7168, 2048, 256, 8)}
    assert {case.level for case in written.of("fused_moe")} == {"full"}
    assert written.values("fused_moe", *sizes, named="decode_cut") == {(7168, 2048, 4, 2)}
    assert written.values("embedding", "hidden", "vocab", named="decode_cut") == {(7168, 32320)}
    # A backward pass needs more memory.
    assert written.values("embedding", "hidden", "vocab", named="train_cut") == {(7168, 16160)}
    assert "fused_moe decode_cut: experts 256 -> 4, k 8 -> 2" in written.section("Cut to fit")
    assert written.values("moe_route", "experts", "k") == {(256, 8)}


@pytest.mark.parametrize("name", MODELS)
def test_a_published_model_has_every_kind_of_case_at_a_size_that_a_host_can_run(tmp_path, name):
    written = convert(tmp_path, MODELS[name], "--train")
    assert not written.section("Left out") and not written.section("In the config but not read")
    standard = [case for case in written.cases if case.level == "standard"]
    for case in standard:
        assert host_bytes(footprint(SUITES.op(case.op), case.settings()), case.backward) < 11e9
    # A large dense MLP cannot be cut. Its products and its activation have cases of their own.
    ops = {case.op for case in standard}
    assert {case.op for case in written.cases} - ops <= {"ffn"}
    assert {"embedding", "paged_prefill", "top_k_top_p", "sample", "linear_cross_entropy", "adamw"} <= ops


def test_training_adds_to_the_cases_of_serving(tmp_path):
    config = {**CONFIGS["gemma2"], "hidden_dropout": 0.1, "attention_dropout": 0.1}
    serving, training = (convert(tmp_path, config, "--tp", 2, *flag) for flag in ([], ["--train"]))
    assert not any(case.backward for case in serving.cases)
    assert {case.id for case in serving.cases} < {case.id for case in training.cases}
    trained = {case.op for case in training.cases if case.backward}
    assert trained == {case.op for case in training.cases if SUITES.op(case.op).differentiable} - {
        "softmax",
        "unary",
    }
    assert training.values("linear_cross_entropy", "hidden", "vocab", "softcap") == {(96, 501, 30)}
    assert training.values("dropout", "p") == {0.1}
    assert training.values("linear_reduce_scatter", "in_features", "out_features") == {(80, 96)}
    assert "dropout inside attention" in training.section("Not covered")
    assert "dropout" not in serving.text


def test_tensor_parallelism_splits_latent_and_recurrent_layers(tmp_path):
    deepseek = convert(tmp_path, MODELS["DeepSeek-V3.2"], "--tp", 8)
    assert deepseek.values("mla_decode", "heads", "v_dim", "rope_dim") == {(16, 512, 64)}
    assert deepseek.values("sparse_indexer", "heads") == {64}
    products = deepseek.values("block_scaled_linear", "in_features", "out_features")
    assert {(7168, 2112), (1536, 3072), (512, 4096), (2048, 7168), (7168, 512), (256, 7168)} <= products
    qwen = convert(tmp_path, MODELS["Qwen3-Next-80B"], "--tp", 4)
    assert qwen.values("gated_delta_step", "heads", "key_heads") == {(8, 4)}
    assert qwen.values("causal_conv1d", "channels") == {2048}
    granite = convert(tmp_path, MODELS["Granite-4.0-H-Small"], "--tp", 2)
    assert granite.values("ssm_step", "heads", "groups") == {(64, 1)}
    assert granite.values("causal_conv1d", "channels") == {4096 + 256}
    assert "spans several ranks" in granite.section("Not covered")


@pytest.mark.parametrize(
    ("name", "family", "keys"),
    [
        ("DeepSeek-V3", "llama", ["n_routed_experts", "kv_lora_rank", "Leave out --family"]),
        ("DeepSeek-V3", "glm4_moe", ["kv_lora_rank"]),
        ("gpt-oss-120b", "mixtral", ["swiglu_limit"]),
        ("Qwen3-Next-80B", "qwen3_moe", ["linear_num_key_heads"]),
        ("Nemotron-H-8B", "llama", ["hybrid_override_pattern"]),
        ("Gemma-3-27B", "llama", ["sliding_window", "query_pre_attn_scalar"]),
    ],
)
def test_a_family_with_other_layers_is_refused(tmp_path, name, family, keys):
    (tmp_path / "config.json").write_text(json.dumps(MODELS[name]))
    ran = from_model(tmp_path, "--family", family)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert [key for key in keys if key not in ran.stderr] == []


def test_a_family_with_the_same_layers_is_taken(tmp_path):
    fork = {**LLAMA, "model_type": "fork", "sliding_window": None, "layer_types": ["full_attention"] * 4}
    assert convert(tmp_path, fork, "--family", "llama").values("ffn", "inter") == {160}
    fork = {**MODELS["gpt-oss-120b"], "model_type": "fork"}
    assert convert(tmp_path, fork, "--family", "GPT-OSS").values("paged_prefill", "sinks") == {"near"}


@pytest.mark.parametrize("model_type", ["gpt_neox", "gemma3n", "mllama", "phi", "deepseek_v4"])
def test_a_name_that_looks_alike_gets_no_hint(tmp_path, model_type):
    (tmp_path / "config.json").write_text(json.dumps({**LLAMA, "model_type": model_type}))
    for options in ([], ["--family", model_type]):
        ran = from_model(tmp_path, *options)
        assert ran.exit_code == 2 and "did you mean" not in ran.stderr and "Known types: bamba" in ran.stderr


def test_a_config_s_words_stay_in_their_comment(tmp_path):
    hostile = "x\n---\nop: linear\u2028cases: [\x1b[2J\x85\ud800"
    written = convert(
        tmp_path, {**LLAMA, hostile: 1, "rope_scaling": {"type": hostile}}, "--name", "a: b, $(c)"
    )
    assert len(written.cases) == len(convert(tmp_path, LLAMA).cases)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(tmp_path, encoding):
    text = json.dumps({**LLAMA, "hidden_size": "96", "vocab_size": 1001.0}, indent="\t").replace("\n", "\r\n")
    assert convert(tmp_path, text.encode(encoding)).text == convert(tmp_path, LLAMA).text


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ('"llama"', '"lama"', [], ":2: model_type: unknown model type 'lama'; did you mean 'llama'?"),
        ('"model_type"', '"type"', [], ":1: model_type: the key is missing"),
        (": 96", ": -96", [], ":3: hidden_size: must be from 1"),
        (": 96", ": 96.5", [], ":3: hidden_size: expected a whole number"),
        (": 96", ": true", [], ":3: hidden_size: expected a number"),
        (": 96", ": [96]", [], ":3: hidden_size: expected a single value"),
        (": 96", ": 97", [], ":5: num_attention_heads: 8 heads do not divide"),
        (": 96,", ": 96, // wide", [], ":3: not valid JSON"),
        ('"bfloat16"', '"bfloat16",', [], "remove the comma after the last item"),
        ('"bfloat16"', '""', [], ":11: torch_dtype: the value is empty"),
        ('heads": 2', 'heads": 3', [], ":6: num_key_value_heads: 3 does not divide"),
        ('"vocab_size"', '"hidden_size"', [], ":9: duplicate key 'hidden_size', first given on line 3"),
        ("1e-05", "NaN", [], ":10: rms_norm_eps: expected a finite number"),
        ('"bfloat16"', '"int4"', [], ":11: torch_dtype: unknown dtype"),
        ('"bfloat16"', '"bfloat16", "dtype": "float16"', [], "two spellings of one key disagree"),
        ('"bfloat16"', '"bfloat16", "text_config": 3', [], ":11: text_config: expected an object"),
        (
            '"bfloat16"',
            '"bfloat16", "partial_rotary_factor": 2',
            [],
            ":11: partial_rotary_factor: must be at",
        ),
        (
            '"bfloat16"',
            '"bfloat16", "num_experts": 8',
            [],
            ":11: num_experts: the family llama would give wrong",
        ),
        ('"llama"', '"glm4_moe", "n_group": 3', [], ":2: n_group: 3 groups do not divide the 128 experts"),
        ('"llama"', '"glm4_moe", "scoring_func": "sqrt"', [], ":2: scoring_func: expected one of sigmoid"),
        ('"llama"', '"nemotron_h", "hybrid_override_pattern": "M?"', [], "'?' is none of M * - E"),
        (
            '"llama"',
            '"bamba", "mamba_n_heads": 6, "mamba_d_head": 8',
            [],
            ":2: mamba_d_head: 6 heads over 192",
        ),
        ('"llama"', '"qwen3_next", "linear_num_key_heads": 5', [], "5 does not divide the 32 value heads"),
        ("", "", ["--tp", 3], "--tp 3 does not divide the model's 8 attention heads"),
        ("", "", ["--tp", 0], "--tp"),
        ("", "", ["--family", "lama"], "--family: unknown family"),
    ],
)
def test_a_bad_config_is_refused_with_its_line(tmp_path, old, new, options, cause):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA, indent=2).replace(old, new))
    ran = from_model(tmp_path / "config.json", "--out", tmp_path / "out.yaml", *options)
    assert (ran.exit_code, cause in ran.stderr) == (2, True), ran.output
    assert not (tmp_path / "out.yaml").exists()


def test_out_is_never_overwritten(tmp_path):
    printed, out = convert(tmp_path, LLAMA).text, tmp_path / "new" / "out.yaml"
    assert from_model(tmp_path, "--out", out).stdout == "" and out.read_text() == printed
    again = from_model(tmp_path, "--out", out, "--tp", 2)
    assert (again.exit_code, "exists already" in again.stderr, out.read_text()) == (2, True, printed)


def test_a_private_suite_adds_a_family(tmp_path):
    (tmp_path / "suite/models").mkdir(parents=True)
    (tmp_path / "suite/models/mine.py").write_text(
        "def mine(config, plan):\n"
        "    plan.add('softmax', 'decode', {'batch': 1, 'seq': 1, 'hidden': config.size('width', 8)})\n"
        "families = {'mine': mine}\n"
    )
    config = {"model_type": "mine", "width": 5, "num_experts": 8}
    written = convert(tmp_path, config, "--suite", tmp_path / "suite")
    assert [case.id for case in written.cases] == [
        "softmax-mine_decode-float32-batch:1-seq:1-hidden:5-forward"
    ]
    assert "num_experts" in written.section("In the config but not read")


@pytest.mark.slow
def test_the_cases_of_several_models_validate_and_pass_on_the_cpu(workspace):
    for name, config in CONFIGS.items():
        file = workspace.write(f"{name}.json", json.dumps(config))
        assert from_model(file, "--tp", 2, "--out", workspace.root / f"mine/{name}.yaml").exit_code == 0
    workspace.kconform("validate", "mine").expect(0)
    workspace.kconform("run", "mine", "--backend", "cpu", "--out", "out").expect(0)
    assert {result["status"] for result in workspace.results("out/cpu.jsonl").values()} == {"passed"}
