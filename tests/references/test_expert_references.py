"""Routers, permutations and fused experts, against the layers of transformers' models."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from reference_calls import assert_same_with_gradients, random, reference
from torch.func import functional_call
from torch.testing import assert_close

pytestmark = pytest.mark.libraries

TOKENS, HIDDEN, INTER, EXPERTS, K = 40, 6, 5, 12, 3
SIZES = {
    **dict.fromkeys(("num_experts", "num_local_experts"), EXPERTS),
    **dict.fromkeys(("intermediate_size", "moe_intermediate_size"), INTER),
    "num_experts_per_tok": K,
    "hidden_size": HIDDEN,
    "_experts_implementation": "eager",
}


@pytest.fixture(scope="module")
def build(modeling):
    return lambda model, name, **config: getattr(modeling(model), name)(SimpleNamespace(**SIZES | config))


def assert_routes_like(router, tensors, score, **options):
    logits = torch.randn(TOKENS, EXPERTS)
    theirs = functional_call(router, {"weight": torch.eye(EXPERTS), **tensors}, logits)[1:]
    ours = reference("moe_route", logits, K, score, **options)
    assert_close(*(torch.zeros_like(logits).scatter(1, ids, weights) for weights, ids in (ours, theirs)))


def grouped_router(build, model, name, **config):
    return build(
        model, name, hidden_size=EXPERTS, n_group=4, topk_group=2, routed_scaling_factor=2.5, **config
    )


@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("mean", [0, -3])
def test_a_biased_sigmoid_router_is_deepseek_v3s(build, renormalize, mean):
    router = grouped_router(build, "deepseek_v3", "DeepseekV3TopkRouter", norm_topk_prob=renormalize)
    bias = torch.randn(EXPERTS) / 4 + mean
    options = {"bias": bias, "groups": 4, "top_groups": 2, "renormalize": renormalize, "factor": 2.5}
    assert_routes_like(router, {"e_score_correction_bias": bias}, "sigmoid", **options)


def test_unbiased_groups_count_as_in_deepseek_v2(build):
    router = grouped_router(build, "deepseek_v2", "DeepseekV2TopkRouter", topk_method="group_limited_greedy")
    assert_routes_like(router, {}, "softmax", groups=4, top_groups=2, factor=2.5)


def test_a_renormalised_softmax_router_is_qwen3s(build):
    router = build("qwen3_moe", "Qwen3MoeTopKRouter", hidden_size=EXPERTS, norm_topk_prob=True)
    assert_routes_like(router, {}, "softmax", renormalize=True)


def experts_layer(dropped=0.0):
    """x, both matrices, ids and weights."""
    ids = torch.rand(TOKENS, EXPERTS).topk(K).indices.where(torch.rand(TOKENS, K) >= dropped, -1)
    first, second = random(EXPERTS, 2 * INTER, HIDDEN), random(EXPERTS, HIDDEN, INTER)
    return random(TOKENS, HIDDEN), first, second, ids, random(TOKENS, K)


def call_experts(layer, x, first, second, ids, weights):
    # There, a dropped slot has the id after the last expert.
    routes = ids.where(ids >= 0, EXPERTS), weights
    return functional_call(layer, {"gate_up_proj": first, "down_proj": second}, (x, *routes))


@pytest.mark.parametrize("activation", ["silu", "relu", "gelu", "gelu_tanh"])
def test_fused_experts_are_qwen3s(build, activation):
    x, first, second, _, weights = tensors = experts_layer(dropped=0.4)
    layer = build("qwen3_moe", "Qwen3MoeExperts", hidden_act=activation.replace("_", "_pytorch_"))
    ours = reference("fused_moe", *tensors, activation)
    assert_same_with_gradients(ours, call_experts(layer, *tensors), (x, first, second, weights))


def test_biases_and_the_clamped_gate_are_gpt_osss(build):
    x, first, second, ids, weights = tensors = experts_layer()
    biases = random(EXPERTS, 2 * INTER), random(EXPERTS, HIDDEN)
    interleaved = torch.arange(2 * INTER).view(2, INTER).T.flatten()
    parameters = {
        "gate_up_proj": first[:, interleaved].mT,
        "gate_up_proj_bias": biases[0][:, interleaved],
        "down_proj": second.mT,
        "down_proj_bias": biases[1],
    }
    layer = build("gpt_oss", "GptOssExperts", swiglu_alpha=1.702, swiglu_limit=1.5)
    theirs = functional_call(layer, parameters, (x, ids, weights))
    ours = reference("fused_moe", *tensors, "silu", *biases, limit=1.5, alpha=1.702, offset=1.0)
    assert_same_with_gradients(ours, theirs, (x, first, second, weights, *biases))


def test_weights_on_the_input_are_llama4s(build):
    x, first, second, _, _ = experts_layer()
    block = build("llama4", "Llama4TextMoe", hidden_act="silu").double()
    parameters = {"experts.gate_up_proj": first.mT, "experts.down_proj": second.mT}
    torch.nn.init.zeros_(block.shared_expert.down_proj.weight)
    weights, ids = block.router(x)[0].topk(K)
    ours = reference("fused_moe", x, first, second, ids, weights, "silu", weights_on_input=True)
    assert_same_with_gradients(ours, functional_call(block, parameters, x)[0], (first, second))


def test_the_permutations_around_each_experts_layers_are_qwen3s_experts(build):
    x, first, second, ids, weights = tensors = experts_layer(dropped=0.4)
    rows, index, counts = reference("moe_permute", x, ids, EXPERTS)
    assert torch.equal(index == -1, ids == -1)
    *groups, spare = rows.split([*counts.tolist(), int((ids < 0).sum())])
    halves = [F.linear(group, matrix).chunk(2, 1) for group, matrix in zip(groups, first, strict=True)]
    results = [F.linear(F.silu(gate) * up, matrix) for (gate, up), matrix in zip(halves, second, strict=True)]
    ours = reference(
        "moe_unpermute", torch.cat([*results, torch.full_like(spare, torch.nan)]), index, weights
    )
    theirs = call_experts(build("qwen3_moe", "Qwen3MoeExperts", hidden_act="silu"), *tensors)
    assert_same_with_gradients(ours, theirs, (x, first, second, weights))
