"""The options of norms, activations and tables, and `qk_norm_rope`, against transformers and ONNX Runtime."""

import math
from types import SimpleNamespace

import pytest
import torch
from reference_calls import SUITES, assert_same_with_gradients, random, reference
from torch.func import functional_call
from torch.testing import assert_close

from kconform.contract.inputs import CaseInputs
from kconform.suite.discovery import standard_root
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

pytestmark = pytest.mark.libraries

# transformers computes norms and angles in float32.
FLOAT32 = {"rtol": 1e-5, "atol": 1e-5}


def test_an_offset_of_one_is_gemmas_norm(modeling):
    x, residual, weight = random(3, 7), random(3, 7), random(7)

    def gemma(x):
        return functional_call(modeling("gemma3").Gemma3RMSNorm(7, 0.1), {"weight": weight}, (x,))

    assert_same_with_gradients(reference("rms_norm", x, weight, 0.1, 1.0), gemma(x), (x, weight), **FLOAT32)
    y, _ = reference("add_rms_norm", x, residual, weight, 0.1, 1.0)
    assert_same_with_gradients(y, gemma(x + residual), (x, residual, weight), **FLOAT32)


@pytest.mark.parametrize("limit", [7.0, 1.3, None])
def test_the_clamped_gate_is_gpt_oss_and_deepseeks(modeling, limit):
    x = random(5, 40, spread=6)
    layer = SimpleNamespace(limit=limit or math.inf, alpha=1.702, act_fn=torch.nn.SiLU())
    interleaved = torch.stack(x.chunk(2, -1), -1).flatten(1)
    gpt_oss = modeling("gpt_oss").GptOssExperts._apply_gate(layer, interleaved)
    assert_same_with_gradients(reference("activation", x, "silu", True, limit, 1.702, 1.0), gpt_oss, (x,))
    deepseek = modeling("deepseek_v4").DeepseekV4Experts._apply_gate(layer, x)
    assert_same_with_gradients(reference("activation", x, "silu", True, limit), deepseek, (x,))


def test_the_square_is_relu2_and_comes_before_the_gate(modeling):
    x, relu2 = random(5, 8), modeling("qwen3").ACT2FN["relu2"]
    assert_same_with_gradients(reference("activation", x, "relu", squared=True), relu2(x), (x,))
    gated = reference("activation", x, "relu", True, squared=True)
    assert_same_with_gradients(gated, relu2(x[:, :4]) * x[:, 4:], (x,))


def rotary_layer(modeling, dim, base, scaling, sections, interleaved_sections, **_):
    parameters = {"rope_type": "default", "rope_theta": base, **(scaling or {})}
    model, prefix, layer = "qwen3", "Qwen3", "Qwen3"
    if sections:
        parameters["mrope_section"] = list(sections)
        model, prefix, layer = "qwen2_vl", "Qwen2VLText", "Qwen2VL"
    if interleaved_sections:
        model, prefix, layer = "qwen3_vl", "Qwen3VLText", "Qwen3VLText"
    config = getattr(modeling(model), prefix + "Config")(head_dim=dim, rope_parameters=parameters)
    return getattr(modeling(model), layer + "RotaryEmbedding")(config)


def test_every_table_of_the_standard_level_is_transformers(modeling):
    op, kinds = SUITES.op("rope_table"), set()
    for case in load_cases(SUITES, Selection([standard_root() / "cases" / "rope_table.yaml"])):
        kind = case.params["scaling"], case.params["sections"] != "none", case.params["interleaved_sections"]
        if case.dtype != "float32" or kind == ("none", False, False) or not case.shapes["tokens"]:
            continue
        kinds.add(kind)
        arguments = CaseInputs(op, case).arguments
        positions, got = arguments["positions"], torch.stack(op.compute(**arguments))
        expected = torch.cat(rotary_layer(modeling, **arguments)(torch.empty(0), positions.unsqueeze(-2)))
        # A float32 angle is off by a share of its position.
        limit = 1e-6 + 5e-7 * positions.view(-1, positions.shape[-1]).amax(0)[:, None]
        assert ((got - expected[..., : got.shape[-1]]).abs() <= limit).all(), case.id
    assert len(kinds) == 14


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("sections", [(7, 4, 5), (2, 4, 10), (8, 0, 8)])
def test_sections_are_onnx_runtimes(sections, interleaved):
    operator = SUITES.import_module(standard_root() / "backends" / "_shared" / "onnx_operator.py")
    positions = torch.randint(50, (3, 9))
    tables = [each.float() for each in reference("rope_table", torch.arange(50), 32, 100.0, torch.float32)]
    # Each pair (1, 0) turns into (cos, sin).
    x = torch.cat([torch.ones(1, 1, 9, 16), torch.zeros(1, 1, 9, 16)], -1)
    attributes = {"mrope_section": list(sections), "mrope_layout": int(interleaved)}
    y = operator.like(x)
    operator.run("MRotaryEmbedding", [x, positions[:, None], *tables], [y], operator.MICROSOFT, **attributes)
    got = reference("rope_table", positions, 32, 100.0, torch.float32, None, sections, interleaved)
    assert_close(torch.cat(got, -1).float(), y[0, 0])


@pytest.mark.parametrize(("model", "pairs"), [("qwen3", 4), ("glm4_moe", 2), ("glm4", 2)])
def test_qk_norm_rope_is_the_steps_of_an_attention_layer(modeling, model, pairs):
    q, k, v, weights, angles = (
        random(5, 6, 8),
        random(5, 2, 8),
        random(5, 2, 8),
        random(2, 8),
        random(5, pairs),
    )
    norm = modeling("qwen3").Qwen3RMSNorm(8, 0.1)
    normed = [functional_call(norm, {"weight": w}, (x,)) for x, w in zip((q, k), weights, strict=True)]
    doubled = angles.repeat(1, 2)
    turned = modeling(model).apply_rotary_pos_emb(*normed, doubled.cos(), doubled.sin())
    qkv = torch.cat([each.flatten(1) for each in (q, k, v)], 1)
    got = reference("qk_norm_rope", qkv, *weights, angles.cos(), angles.sin(), 6, 2, 0.1, model == "glm4")
    assert_close(got, (*turned, v), **FLOAT32)
