"""Configs with the sizes, the spellings and the stray keys that these models were published with."""

import math

FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
BF16 = {"torch_dtype": "bfloat16", "use_cache": True, "initializer_range": 0.02, "attention_dropout": 0.0}


def decoder(model_type, hidden, inter, heads, kv_heads, layers, vocab, context, eps, **others):
    sizes = {"hidden_size": hidden, "intermediate_size": inter, "num_hidden_layers": layers}
    sizes |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "vocab_size": vocab}
    sizes |= {"max_position_embeddings": context, "rms_norm_eps": eps, "hidden_act": "silu"}
    return {"model_type": model_type, **BF16, **sizes, **others}


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


def yarn(factor, beta_fast):
    ramp = {"beta_fast": beta_fast, "beta_slow": 1, "mscale": 1.0, "mscale_all_dim": 1.0}
    return {"type": "yarn", "factor": factor, "original_max_position_embeddings": 4096, **ramp}


def longrope(pairs):
    return {
        "type": "longrope",
        "short_factor": [1.0] * pairs,
        "long_factor": [1.0 + at for at in range(pairs)],
    }


def llama3(factor, high):
    ramp = {"low_freq_factor": 1.0, "high_freq_factor": high, "original_max_position_embeddings": 8192}
    return {"rope_type": "llama3", "factor": factor, **ramp}


# fmt: off
LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
DEEPSEEK_V3 = decoder(
    "deepseek_v3", 7168, 18432, 128, 128, 61, 129280, 163840, 1e-6, **LATENT, q_lora_rank=1536,
    n_routed_experts=256, n_shared_experts=1, num_experts_per_tok=8, moe_intermediate_size=2048, n_group=8,
    topk_group=4, topk_method="noaux_tc", scoring_func="sigmoid", norm_topk_prob=True,
    routed_scaling_factor=2.5,
    first_k_dense_replace=3, moe_layer_freq=1, ep_size=1, num_nextn_predict_layers=1, attention_bias=False,
    rope_theta=10000, rope_scaling=yarn(40, 32), quantization_config=FP8,
)
KIMI_K2 = DEEPSEEK_V3 | dict(
    model_type="kimi_k2", num_attention_heads=64, num_key_value_heads=64, vocab_size=163840,
    n_routed_experts=384,
    n_group=1, topk_group=1, routed_scaling_factor=2.827, first_k_dense_replace=1, num_nextn_predict_layers=0,
    aux_loss_alpha=0.001, seq_aux=True, pretraining_tp=1, max_position_embeddings=131072, rope_theta=50000.0,
    rope_scaling=yarn(32.0, 1.0),
)
INT4_EXPERTS = {
    "quant_method": "compressed-tensors", "format": "pack-quantized", "quantization_status": "compressed",
    "config_groups": {"group_0": {"targets": ["Linear"], "input_activations": None, "weights": dict(
        num_bits=4, type="int", strategy="group", group_size=32, symmetric=True, dynamic=False, actorder=None,
    )}},
    "ignore": ["lm_head", "re:.*self_attn.*", "re:.*shared_experts.*",
        r"re:.*mlp\.(gate|up|gate_up|down)_proj.*"],
}
DELTA = dict(
    head_dim=256, full_attention_interval=4, linear_conv_kernel_dim=4, linear_key_head_dim=128,
    linear_value_head_dim=128, linear_num_key_heads=16, mlp_only_layers=[],
)
QWEN3_5 = DELTA | dict(
    attn_output_gate=True, mamba_ssm_dtype="float32", mtp_num_hidden_layers=1,
    mtp_use_dedicated_embeddings=False,
    rope_parameters=dict(
        rope_type="default", rope_theta=10000000, partial_rotary_factor=0.25, mrope_interleaved=True,
        mrope_section=[11, 11, 10],
    ),
)
QWEN3_VISION = dict(
    depth=27, hidden_size=1152, intermediate_size=4304, num_heads=16, hidden_act="gelu_pytorch_tanh",
    in_channels=3, patch_size=16, spatial_merge_size=2, temporal_patch_size=2, num_position_embeddings=2304,
    out_hidden_size=4096, deepstack_visual_indexes=[],
)
QWEN2_VL = decoder(
    "qwen2_vl", 3584, 18944, 28, 4, 28, 152064, 32768, 1e-6, rope_theta=1e6, use_sliding_window=False,
    sliding_window=32768, max_window_layers=28, rope_scaling={"type": "mrope", "mrope_section": [16, 24, 24]},
    vision_start_token_id=151652,
)
QWEN2_PATCHES = dict(
    depth=32, num_heads=16, in_chans=3, patch_size=14, spatial_patch_size=14, spatial_merge_size=2,
    temporal_patch_size=2,
)
QWEN3 = decoder("qwen3", 4096, 12288, 32, 8, 36, 151936, 40960, 1e-6, head_dim=128, rope_theta=1000000)
LLAMA3 = decoder("llama", 4096, 14336, 32, 8, 32, 128256, 131072, 1e-5, rope_theta=5e5,
    rope_scaling=llama3(8.0, 4.0))
LLAMA4 = decoder(
    "llama4_text", 5120, 8192, 40, 8, 48, 202048, 10485760, 1e-5, head_dim=128, intermediate_size_mlp=16384,
    num_local_experts=16, num_experts_per_tok=1, interleave_moe_layer_step=1, attention_chunk_size=8192,
    use_qk_norm=True, no_rope_layers=[], for_llm_compressor=False, router_aux_loss_coef=0.001, rope_theta=5e5,
    rope_scaling=llama3(16.0, 1.0),
)
PHI = dict(original_max_position_embeddings=4096, rope_theta=10000.0, sliding_window=262144, resid_pdrop=0.0)
NEMOTRON = dict(
    mlp_hidden_act="relu2", mamba_hidden_act="silu", layer_norm_epsilon=1e-5, mamba_head_dim=64, n_groups=8,
    ssm_state_size=128, conv_kernel=4, expand=2, chunk_size=128, use_conv_bias=True, use_bias=False,
    use_mamba_kernels=True, rescale_prenorm_residual=True, residual_in_fp32=False, num_logits_to_keep=1,
    time_step_floor=1e-4, time_step_limit=[0.0, math.inf], sliding_window=None,
)
MAMBA = dict(mamba_d_conv=4, mamba_d_state=128, mamba_expand=2, mamba_n_groups=1, mamba_chunk_size=256)
NVFP4 = {"dynamic": False, "num_bits": 4, "type": "float", "group_size": 16}
FP8_DYNAMIC = {"num_bits": 8, "type": "float", "symmetric": True}

MODELS = {
    "DeepSeek-V3": DEEPSEEK_V3,
    "DeepSeek-V3.2": DEEPSEEK_V3 | dict(
        model_type="deepseek_v32", index_head_dim=128, index_n_heads=64, index_topk=2048,
        quantization_config=FP8 | {"scale_fmt": "ue8m0"},
    ),
    "Kimi-K2": KIMI_K2,
    "Kimi-K2-Thinking": KIMI_K2 | dict(rms_norm_eps=1e-5, quantization_config=INT4_EXPERTS),
    "Kimi-Linear-48B": without(decoder(
        "kimi_linear", 2304, 9216, 32, 32, 27, 163840, None, 1e-5, **LATENT, q_lora_rank=None, head_dim=72,
        model_max_length=1048576, mla_use_nope=True, num_experts=256, num_experts_per_token=8,
        num_shared_experts=1, moe_intermediate_size=1024, moe_renormalize=True, moe_layer_freq=1,
        moe_router_activation_func="sigmoid", num_expert_group=1, topk_group=1, use_grouped_topk=True,
        routed_scaling_factor=2.446, first_k_dense_replace=1, num_nextn_predict_layers=0, rope_theta=10000.0,
        linear_attn_config=dict(
            full_attn_layers=[4, 8, 12, 16, 20, 24, 27], kda_layers=[at for at in range(1, 27) if at % 4],
            head_dim=128, num_heads=32, short_conv_kernel_size=4,
        ),
    ), "max_position_embeddings"),
    "GLM-4.5": decoder(
        "glm4_moe", 5120, 12288, 96, 8, 92, 151552, 131072, 1e-5, head_dim=128, attention_bias=True,
        partial_rotary_factor=0.5, rope_theta=1000000, use_qk_norm=True, n_routed_experts=160,
        n_shared_experts=1,
        num_experts_per_tok=8, moe_intermediate_size=1536, n_group=1, topk_group=1, norm_topk_prob=True,
        routed_scaling_factor=2.5, first_k_dense_replace=3, num_nextn_predict_layers=1,
    ),
    "Qwen3-Next-80B": decoder(
        "qwen3_next", 2048, 5120, 16, 2, 48, 151936, 262144, 1e-6, **DELTA, linear_num_value_heads=32,
        partial_rotary_factor=0.25, rope_theta=10000000, num_experts=512, num_experts_per_tok=10,
        moe_intermediate_size=512, shared_expert_intermediate_size=512, norm_topk_prob=True,
        decoder_sparse_step=1, use_sliding_window=False,
    ),
    "Qwen3.5-9B": {
        "model_type": "qwen3_5", "vision_config": QWEN3_VISION | {"model_type": "qwen3_5"},
        "text_config": decoder("qwen3_5_text", 4096, 12288, 16, 4, 32, 248320, 262144, 1e-6, **QWEN3_5,
                               linear_num_value_heads=32),
    },
    "Qwen3.5-397B": {
        "model_type": "qwen3_5_moe", "vision_config": QWEN3_VISION,
        "text_config": without(decoder(
            "qwen3_5_moe_text", 4096, None, 32, 2, 60, 248320, 262144, 1e-6, **QWEN3_5,
            linear_num_value_heads=64,
            num_experts=512, num_experts_per_tok=10, moe_intermediate_size=1024,
            shared_expert_intermediate_size=1024,
        ), "intermediate_size"),
    },
    "gpt-oss-120b": without(decoder(
        "gpt_oss", 2880, 2880, 64, 8, 36, 201088, 131072, 1e-5, head_dim=64, attention_bias=True,
        num_local_experts=128, num_experts_per_tok=4, experts_per_token=4, swiglu_limit=7.0,
        sliding_window=128,
        layer_types=["sliding_attention", "full_attention"] * 18, initial_context_length=4096,
        rope_theta=150000,
        rope_scaling=dict(rope_type="yarn", factor=32.0, beta_fast=32.0, beta_slow=1.0, truncate=False,
                          original_max_position_embeddings=4096),
        quantization_config={"quant_method": "mxfp4", "modules_to_not_convert": [
            "model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head",
        ]},
    ), "torch_dtype"),
    "Phi-3-mini-128k": decoder("phi3", 3072, 8192, 32, 32, 32, 32064, 131072, 1e-5, **PHI,
        rope_scaling=longrope(48)),
    "Phi-4": decoder("phi3", 5120, 17920, 40, 10, 40, 100352, 16384, 1e-5, rope_theta=250000,
        sliding_window=None,
                     original_max_position_embeddings=16384),
    "Phi-4-mini": decoder(
        "phi3", 3072, 8192, 24, 8, 32, 200064, 131072, 1e-5, **PHI, rope_scaling=longrope(48),
        partial_rotary_factor=0.75, full_attn_mod=1, interpolate_factor=1, lm_head_bias=False, mlp_bias=False,
    ),
    "Llama-4-Scout": {
        "model_type": "llama4", "torch_dtype": "bfloat16", "text_config": LLAMA4, "boi_token_index": 200080,
        "vision_config": {"model_type": "llama4_vision_model", "hidden_size": 1408},
    },
    "Gemma-3-27B": {
        "model_type": "gemma3", "torch_dtype": "bfloat16", "mm_tokens_per_image": 256,
        "vision_config": {"model_type": "siglip_vision_model", "hidden_size": 1152,
            "num_attention_heads": 16},
        "text_config": dict(
            model_type="gemma3_text", hidden_size=5376, intermediate_size=21504, num_attention_heads=32,
            num_key_value_heads=16, num_hidden_layers=62, head_dim=128, query_pre_attn_scalar=168,
            sliding_window=1024, rope_scaling={"rope_type": "linear", "factor": 8.0},
        ),
    },
    "Nemotron-H-8B": decoder(
        "nemotron_h", 4096, 21504, 32, 8, 52, 131072, 8192, 1e-5, **NEMOTRON, attention_head_dim=128,
        mamba_num_heads=128, hybrid_override_pattern="M-M-M-M*-" + "M-M-M-M-M*-" * 3 + "M-M-M-M-M-",
    ),
    "Nemotron-3-Nano": decoder(
        "nemotron_h", 2688, 1856, 32, 2, 52, 131072, 262144, 1e-5, **NEMOTRON, head_dim=128,
        mamba_num_heads=64,
        hybrid_override_pattern="MEMEM*E" * 5 + "MEMEMEM*EMEMEMEME", n_routed_experts=128,
        num_experts_per_tok=6,
        n_shared_experts=1, moe_intermediate_size=1856, moe_shared_expert_intermediate_size=3712, n_group=1,
        topk_group=1, norm_topk_prob=True, routed_scaling_factor=2.5, norm_eps=1e-5, rope_theta=10000,
        partial_rotary_factor=1.0, mamba_ssm_cache_dtype="float32",
    ),
    "Granite-4.0-H-Small": decoder(
        "granitemoehybrid", 4096, 768, 32, 8, 40, 100352, 131072, 1e-5, **MAMBA, mamba_n_heads=128,
        mamba_d_head=64,
        layer_types=(["mamba"] * 5 + ["attention"] + ["mamba"] * 4) * 4, num_local_experts=72,
        num_experts_per_tok=10, shared_intermediate_size=1536, position_embedding_type="nope",
        rope_theta=10000,
        attention_multiplier=0.0078125, embedding_multiplier=12, residual_multiplier=0.22, logits_scaling=16,
        normalization_function="rmsnorm",
    ),
    "Qwen2-VL-7B": QWEN2_VL | {"vision_config": QWEN2_PATCHES | dict(embed_dim=1280, mlp_ratio=4,
        hidden_size=3584)},
    "Qwen2.5-VL-7B": QWEN2_VL | {"model_type": "qwen2_5_vl", "vision_config": QWEN2_PATCHES | dict(
        hidden_size=1280, intermediate_size=3420, out_hidden_size=3584, hidden_act="silu", window_size=112,
        fullatt_block_indexes=[7, 15, 23, 31], tokens_per_second=2,
    )},
    "Qwen3-VL-8B": {
        "model_type": "qwen3_vl", "vision_config": QWEN3_VISION | {"deepstack_visual_indexes": [8, 16, 24]},
        "text_config": QWEN3 | dict(model_type="qwen3_vl_text", rope_theta=5000000, rope_scaling=dict(
            rope_type="default", mrope_interleaved=True, mrope_section=[24, 20, 20],
        )),
    },
    "Qwen3-8B-AWQ": QWEN3 | {"torch_dtype": "float16", "quantization_config": dict(
        quant_method="awq", bits=4, group_size=128, version="gemm", zero_point=True,
        modules_to_not_convert=None,
    )},
    "Llama-3.1-8B-GPTQ": LLAMA3 | {"torch_dtype": "float16", "quantization_config": dict(
        quant_method="gptq", bits=4, group_size=128, sym=True, desc_act=True, damp_percent=0.1,
    )},
    "Llama-3.1-8B-NVFP4": LLAMA3 | {"quantization_config": dict(
        quant_method="modelopt", quant_algo="NVFP4", ignore=["lm_head"], producer={"name": "modelopt"},
        kv_cache_scheme={"dynamic": False, "num_bits": 8, "type": "float"},
        config_groups={"group_0": {"weights": NVFP4, "input_activations": NVFP4, "targets": ["Linear"]}},
    )},
    "Llama-4-Maverick-FP8": {
        "model_type": "llama4", "torch_dtype": "bfloat16",
        "text_config": LLAMA4 | dict(num_local_experts=128, interleave_moe_layer_step=2, use_qk_norm=False,
                                     rope_scaling=None, max_position_embeddings=1048576),
        "quantization_config": dict(
            quant_method="compressed-tensors", format="float-quantized",
            config_groups={"group_0": {
                "targets": ["Linear"], "weights": FP8_DYNAMIC | {"strategy": "channel", "dynamic": False},
                "input_activations": FP8_DYNAMIC | {"strategy": "token", "dynamic": True},
            }},
            ignore=["language_model.lm_head", *(
                f"language_model.model.layers.{layer}.{module}" for layer in range(48) for module in (
                    "self_attn.o_proj",
                    "feed_forward.shared_expert.down_proj" if layer % 2 else "feed_forward.down_proj",
                )
            )],
        ),
    },
}
# fmt: on
