"""The stand-in for vLLM's routers, its dispatch and its fused experts."""

# ruff: noqa: N803 (vLLM's names)

import enum
from types import SimpleNamespace

import torch

from ..cuda.arithmetic import (
    FLOAT8,
    FLOATS,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from .library import LAYERS, MIDDLE, OLD, OPS, at, exactly

MOE = f"{LAYERS}.fused_moe"
_NAMES = {name: name for name in ("silu", "gelu", "gelu_tanh", "swigluoai")}
MoEActivation = at(f"{MOE}.activation")(enum.Enum("MoEActivation", _NAMES))


def route(topk_weights, topk_ids, scratch, logits, score, renormalize, bias, factor=1.0):
    check_dtype(FLOATS, logits)
    check_dtype([torch.float32], topk_weights, bias)
    check_indices(topk_ids, scratch)
    check_dense(topk_weights, bias)
    check(logits.shape[1] == 1 or logits.stride(1) == 1, "gating_output's last dimension must be contiguous")
    topk_weights[:], topk_ids[:] = exactly(
        "moe_route", logits, topk_weights.shape[1], score, bias, renormalize=renormalize, factor=factor
    )


@at(OPS)
def topk_softmax(
    topk_weights, topk_ids, token_expert_indices, gating_output, renormalize=False,
    e_score_correction_bias=None,
):  # fmt: skip
    route(
        topk_weights,
        topk_ids,
        token_expert_indices,
        gating_output,
        "softmax",
        renormalize,
        e_score_correction_bias,
    )


@at(OPS, "topk_softmax", releases=(OLD, MIDDLE))
def early_topk_softmax(topk_weights, topk_ids, token_expert_indices, gating_output):
    check_dtype([torch.float32], gating_output)
    check_dense(gating_output)
    topk_softmax(topk_weights, topk_ids, token_expert_indices, gating_output)


@at(OPS)
def topk_sigmoid(
    topk_weights, topk_ids, token_expert_indices, gating_output, renormalize=False,
    e_score_correction_bias=None, routed_scaling_factor=1.0,
):  # fmt: skip
    settings = (renormalize, e_score_correction_bias, routed_scaling_factor)
    route(topk_weights, topk_ids, token_expert_indices, gating_output, "sigmoid", *settings)


@at(f"{MOE}.router.grouped_topk_router")
def fused_grouped_topk(
    hidden_states, gating_output, topk, renormalize, e_score_correction_bias, num_expert_group=0,
    topk_group=0, scoring_func="softmax", routed_scaling_factor=1.0,
):  # fmt: skip
    check(e_score_correction_bias is not None and max(num_expert_group, topk) <= 32, "no such kernel")
    check_dense(gating_output, e_score_correction_bias)
    settings = (e_score_correction_bias, num_expert_group, topk_group, renormalize, routed_scaling_factor)
    weights, ids = exactly("moe_route", gating_output, topk, scoring_func, *settings)
    return weights.float(), ids.int()


@at(f"{MOE}.moe_permute_unpermute")
def moe_permute(hidden_states, a1q_scale, topk_ids, n_expert):
    assert hidden_states.shape[1] * hidden_states.element_size() % 16 == 0
    check_dense(hidden_states)
    experts, order = topk_ids.where(topk_ids >= 0, n_expert).flatten().sort(stable=True)
    starts = torch.searchsorted(experts, torch.arange(n_expert + 1))
    return hidden_states[order // topk_ids.shape[1]], a1q_scale, starts, order.argsort().int(), order.int()


@at(f"{MOE}.moe_permute_unpermute")
def moe_unpermute(
    out, permuted_hidden_states, topk_weights, inv_permuted_idx, expert_first_token_offset=None
):
    assert out.shape[1] * out.element_size() % 16 == 0
    check_dense(out, permuted_hidden_states, topk_weights)
    check_indices(inv_permuted_idx)
    check((inv_permuted_idx >= 0).all(), "an illegal memory access was encountered")
    index = inv_permuted_idx.long().where(inv_permuted_idx < expert_first_token_offset[-1], -1)
    out[:] = exactly("moe_unpermute", permuted_hidden_states, index, topk_weights)


@at(f"{MOE}.config")
def biased_moe_quant_config(w1_bias, w2_bias):
    return SimpleNamespace(biases=(w1_bias, w2_bias))


def run_experts(x, w1, w2, w1_bias, w2_bias, weights, ids, activation, on_input=False):
    check_dense(x, weights, w1_bias, w2_bias)
    check_indices(ids)
    settings = {"weights_on_input": on_input}
    if activation == "swigluoai":  # gate and up take turns
        order = torch.arange(w1.shape[1]).view(-1, 2).T.flatten()
        w1, w1_bias = w1[:, order], None if w1_bias is None else w1_bias[:, order]
        activation, settings = "silu", settings | {"limit": 7.0, "alpha": 1.702, "offset": 1.0}
    return exactly("fused_moe", x, w1, w2, ids.long(), weights, activation, w1_bias, w2_bias, **settings).to(
        x.dtype
    )


@at(f"{MOE}.fused_moe")
def fused_experts(
    hidden_states, w1, w2, topk_weights, topk_ids, activation=MoEActivation.silu,
    apply_router_weight_on_input=False, global_num_experts=-1, expert_map=None, quant_config=None,
):  # fmt: skip
    check_last_stride(w1, w2)
    check(expert_map is not None or (topk_ids >= 0).all(), "rows that no expert wrote would be summed")
    check(not apply_router_weight_on_input or quant_config.biases[0] is None, "the bias would be weighted")
    routing = (topk_weights, topk_ids, activation.value, apply_router_weight_on_input)
    return run_experts(hidden_states, w1, w2, *quant_config.biases, *routing)


@at(f"{MOE}.fused_moe")
def get_default_config(M, E, N, K, topk, dtype):
    return {"BLOCK_SIZE_M": 16 if M <= 32 else 64}


@at(f"{MOE}.fused_moe")
def invoke_fused_moe_triton_kernel(
    A, B, C, A_scale, B_scale, topk_weights, sorted_token_ids, expert_ids, num_tokens_post_padded,
    mul_routed_weight, top_k, config, compute_type, use_fp8_w8a8, use_int8_w8a8, use_int8_w8a16,
    use_int4_w4a16, per_channel_quant,
):  # fmt: skip
    check_indices(sorted_token_ids, expert_ids)
    check(
        (use_fp8_w8a8, use_int8_w8a8) == (A.dtype == FLOAT8, A.dtype == torch.int8), "the flags and the dtype"
    )
    tiles = sorted_token_ids[: num_tokens_post_padded.item()].view(-1, config["BLOCK_SIZE_M"])
    for tile, expert in zip(tiles, expert_ids, strict=True):
        rows = tile[tile < len(A) * top_k].long()
        product = A.double()[rows // top_k] @ B[expert].double().T
        C[rows, 0] = (product * A_scale[rows] * B_scale[expert].T if per_channel_quant else product).to(
            compute_type
        )
