import json

import pytest
from model_files import SMALL, convert, from_model
from published import FP8, MODELS

LLAMA = {"model_type": "llama", **SMALL, "hidden_size": 256, "intermediate_size": 384, "dtype": "bfloat16"}
OPTIONS = {
    "scaled_linear": ("format",),
    "block_scaled_linear": ("format", "pow2_scales", "global_scale"),
    "weight_only_linear": ("format", "group_size", "zeros"),
}


def codes(bits, kind, strategy, **others):
    return {"num_bits": bits, "type": kind, "strategy": strategy, "symmetric": True, **others}


def group(weights, inputs=None, targets=("Linear",)):
    return {"weights": weights, "input_activations": inputs, "targets": list(targets)}


def compressed(*groups, **others):
    named = {f"group_{at}": each for at, each in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": named, "ignore": ["lm_head"], **others}


def products(written, named=""):
    return {(op, each) for op, names in OPTIONS.items() for each in written.values(op, *names, named=named)}


INT8 = group(codes(8, "int", "channel"), codes(8, "int", "token"))
NVFP4, MXFP4 = codes(4, "float", "tensor_group", group_size=16), codes(4, "float", "group", group_size=32)
FP8_BLOCKS = codes(8, "float", "block", block_structure=[128, 128])


@pytest.mark.parametrize(
    ("settings", "op", "options", "lacks"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, "weight_only_linear", ("int4", 64, True), ""),
        (
            {"quant_method": "gptq", "bits": 8, "group_size": -1},
            "weight_only_linear",
            ("int8", 384, False),
            "",
        ),
        (
            {"quant_method": "gptq", "bits": 4, "sym": False, "desc_act": True},
            *("weight_only_linear", ("int4", 128, True), "desc_act"),
        ),
        ({"quant_method": "gptq", "bits": 3}, None, None, "3 bits"),
        (FP8, "block_scaled_linear", ("fp8", False, False), ""),
        ({**FP8, "scale_fmt": "ue8m0"}, "block_scaled_linear", ("fp8", True, False), ""),
        ({**FP8, "weight_block_size": [64, 64]}, None, None, "blocks of 64 x 64"),
        (
            {"quant_method": "fp8", "activation_scheme": "static"},
            "scaled_linear",
            "float8_e4m3fn",
            "whole tensor",
        ),
        ({"quant_method": "fbgemm_fp8"}, "scaled_linear", "float8_e4m3fn", ""),
        ({"quant_method": "mxfp4"}, "weight_only_linear", ("mxfp4", 32, False), ""),
        (
            {"quant_method": "modelopt", "quant_algo": "NVFP4"},
            "block_scaled_linear",
            ("nvfp4", False, True),
            "",
        ),
        ({"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}, None, None, "W4A8_AWQ"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, None, None, "bitsandbytes"),
        (compressed(INT8), "scaled_linear", "int8", ""),
        (
            compressed(INT8, sparsity_config={"format": "sparse-24-bitmask"}),
            "scaled_linear",
            "int8",
            "sparse",
        ),
        (compressed(group(NVFP4, NVFP4)), "block_scaled_linear", ("nvfp4", False, True), ""),
        (compressed(group(NVFP4)), None, None, "float4 by tensor_group"),
        (compressed(group(MXFP4, MXFP4)), "block_scaled_linear", ("mxfp4", False, False), ""),
        (compressed(group(MXFP4)), "weight_only_linear", ("mxfp4", 32, False), ""),
        (
            compressed(group(FP8_BLOCKS, codes(8, "float", "group", group_size=128))),
            *("block_scaled_linear", ("fp8", False, False), ""),
        ),
        (
            compressed(group(codes(4, "int", "group", group_size=128, symmetric=False))),
            *("weight_only_linear", ("int4", 128, True), ""),
        ),
        (
            compressed(group(codes(4, "int", "channel"), codes(8, "int", "token"))),
            None,
            None,
            "inputs in int8",
        ),
    ],
)
def test_a_quantisation_gets_its_op_or_is_named(tmp_path, settings, op, options, lacks):
    written = convert(tmp_path, {**LLAMA, "quantization_config": settings})
    assert products(written, "mlp_down") == ({(op, options)} if op else set())
    assert not products(written, "head")
    uncovered = written.section("Not covered")
    assert lacks in uncovered and bool(lacks) == bool(uncovered)
    assert not written.section("In the config but not read") and not written.section("Left out")


def test_quantisation_by_row_beside_text_config_gets_the_fused_ops(tmp_path):
    written = convert(tmp_path, {"text_config": LLAMA, "quantization_config": compressed(INT8)})
    assert ("int8", 384, 256) in written.values("scaled_linear", "format", "in_features", "out_features")
    assert written.values("add_rms_norm_quantize", "hidden", "to") == {(256, "int8")}
    assert written.values("activation_quantize", "hidden", "to") == {(384, "int8")}


@pytest.mark.parametrize(
    ("name", "op", "sizes"),
    [
        ("gpt-oss-120b", "weight_only_linear", {(2880, 5760), (2880, 2880)}),
        ("Kimi-K2-Thinking", "weight_only_linear", {(7168, 4096), (2048, 7168)}),
        ("Llama-4-Maverick-FP8", "scaled_grouped_linear", {(5120, 16384), (8192, 5120)}),
    ],
)
def test_where_only_the_experts_are_quantised(tmp_path, name, op, sizes):
    written = convert(tmp_path, MODELS[name])
    assert written.values(op, "in_features", "out_features") == sizes
    assert not written.of("scaled_linear")


def test_each_part_has_the_scheme_that_names_it(tmp_path):
    attention = {**INT8, "targets": ["re:.*self_attn.*", "lm_head"]}
    settings = compressed(attention, group(NVFP4, NVFP4, [r"re:.*mlp\.\w+_proj$"]))
    # One layer that is passed over leaves the others quantised.
    written = convert(
        tmp_path, {**LLAMA, "quantization_config": settings | {"ignore": ["model.layers.0.mlp"]}}
    )
    assert products(written, "qkv") == products(written, "head") == {("scaled_linear", "int8")}
    assert products(written, "mlp") == {("block_scaled_linear", ("nvfp4", False, True))}


def test_nvidia_s_file_beside_the_config_is_read(tmp_path):
    settings = {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8", "exclude_modules": ["*self_attn*"]}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    written = convert(tmp_path, LLAMA)
    assert products(written, "mlp") and not products(written, "qkv")
    for op in ("kv_cache_write", "paged_attention", "paged_prefill"):
        assert len(written.values(op, "k_scale") - {None}) == 1


def test_a_group_that_a_rank_would_split_is_reported(tmp_path):
    written = convert(tmp_path, {**LLAMA, "quantization_config": {"quant_method": "awq"}}, "--tp", 2)
    assert "weight_only_linear mlp_down_decode" in written.section("Left out")
    assert "weight_only_linear" not in written.section("Covered")


def test_a_bad_pattern_is_refused_with_its_line(tmp_path):
    config = {"quantization_config": {"ignore": ["re:("], "quant_method": "awq"}, **LLAMA}
    (tmp_path / "config.json").write_text(json.dumps(config, indent=1))
    ran = from_model(tmp_path)
    assert ran.exit_code == 2 and ":3: quantization_config.ignore: 're:(' is no regular" in ran.stderr
