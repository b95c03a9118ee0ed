"""Sinks, the log-sum-exp, a value width and 8-bit caches, against torch and transformers."""

import math
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from reference_calls import SUITES, assert_same_with_gradients, random, reference
from torch.testing import assert_close

from kconform.contract.inputs import CaseInputs
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand

CODES = torch.float8_e4m3fn


def arguments_of(op, **entry):
    (case,) = expand(read_entry(SUITES.op(op), entry))
    return CaseInputs(SUITES.op(op), case).arguments


@pytest.mark.libraries
def test_sinks_are_those_of_gpt_oss(modeling):
    gpt_oss = modeling("gpt_oss")
    q, k, v, sinks = inputs = random(2, 6, 7, 8), random(2, 2, 5, 8), random(2, 2, 5, 8), random(6)
    layer = SimpleNamespace(sinks=sinks, num_key_value_groups=3, training=False)
    hidden = torch.full((7, 5), -math.inf).triu(-1)
    expected = gpt_oss.eager_attention_forward(layer, q, k, v, hidden, 0.3)[0].transpose(1, 2)
    got = reference("attention", q, k, v, 0.3, causal=True, sinks=sinks)
    assert_same_with_gradients(got, expected, inputs)


def test_lse_is_that_of_torchs_flash_kernel_and_takes_no_gradient():
    q, k, v = (random(2, 3, 7, 8) for _ in range(3))
    expected = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, is_causal=True, scale=0.3)
    y, lse = reference("attention", q, k, v, 0.3, causal=True, return_lse=True)
    assert_close((y, lse), tuple(expected))
    assert y.requires_grad and not lse.requires_grad


def test_a_sink_joins_lse_uncapped_and_is_all_that_a_row_with_no_key_has():
    q, k, v, sinks = random(1, 2, 4, 8), random(1, 2, 3, 8), random(1, 2, 3, 8), torch.tensor([7.0, -2.0])
    options = {"causal": True, "softcap": 1.5, "return_lse": True}
    _, without = reference("attention", q, k, v, 0.3, **options)
    y, lse = reference("attention", q, k, v, 0.3, sinks=sinks.double(), **options)
    assert without[:, :, 0].isneginf().all() and not y[:, :, 0].any()
    assert_close(lse, without.logaddexp(sinks.double()[:, None]))


@pytest.mark.parametrize("v_dim", [3, 20])
def test_values_of_another_width(v_dim):
    inputs = random(2, 3, 5, 8), random(2, 3, 9, 8), random(2, 3, 9, v_dim)
    expected = F.scaled_dot_product_attention(*inputs, scale=0.3)
    assert_same_with_gradients(reference("attention", *inputs, 0.3, v_dim=v_dim), expected, inputs)


def test_packed_sequences_are_attended_one_by_one():
    q, k, v = random(7, 4, 8), random(8, 2, 8), random(8, 2, 5)
    q_ends, k_ends = [0, 3, 3, 5, 7], [0, 2, 4, 4, 8]
    options = {"causal": True, "sinks": random(4), "return_lse": True, "v_dim": 5}
    y, lse = reference(
        "attention_varlen", q, k, v, torch.tensor(q_ends), torch.tensor(k_ends), 0.3, **options
    )
    for index in range(4):
        queries, keys = slice(*q_ends[index : index + 2]), slice(*k_ends[index : index + 2])
        parts = (each.transpose(0, 1)[None] for each in (q[queries], k[keys], v[keys]))
        expected = reference("attention", *parts, 0.3, **options)
        assert_close([y[queries], lse[queries]], [each[0].transpose(0, 1) for each in expected])


def test_a_paged_key_is_its_code_times_the_scale():
    q, k, v, sinks = random(1, 4, 8), random(3, 4, 2, 8), random(3, 4, 2, 8), random(4)
    k_scale, v_scale = torch.tensor([0.5, 3.0], dtype=torch.float64)
    options = {"softcap": 2.0, "sinks": sinks, "return_lse": True}
    got = reference(
        "paged_attention", q, k, v, torch.tensor([[2, 0]]), torch.tensor([6]), 0.3,
        k_scale=k_scale, v_scale=v_scale, **options,
    )  # fmt: skip
    keys, values = (torch.cat([each[2], each[0, :2]]).transpose(0, 1)[None] for each in (k * 0.5, v * 3))
    expected = reference("attention", q[:, :, None], keys, values, 0.3, **options)
    assert_close(list(got), [each[:, :, 0] for each in expected])


def test_a_write_divides_rounds_to_nearest_and_saturates():
    new, cache = torch.tensor([[[0.53, -1000.0, 0.001, 223.0]]]).double(), torch.ones(1, 2, 1, 4).double()
    k_scale, v_scale = torch.tensor([0.5, 2.0], dtype=torch.float64)
    k, v = reference("kv_cache_write", new, new, cache, cache, torch.tensor([1]), k_scale, v_scale)
    assert k.flatten().tolist() == [1, 1, 1, 1, 1, -448, 2**-9, 448]
    assert v.flatten().tolist() == [1, 1, 1, 1, 0.25, -448, 0, 112]


@pytest.mark.parametrize("values", ["normal", "tiny", "huge"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("scale", [0.011, 1])
def test_no_way_of_dividing_tips_a_written_code(values, dtype, scale):
    shapes, params = {"tokens": 99, "kv_heads": 2, "head_dim": 64}, {"k_scale": scale, "v_scale": scale}
    given = arguments_of("kv_cache_write", shapes=shapes, params=params, dtypes=dtype, values=values)
    k, scale = given["k"], given["k_scale"]
    quotients = k.float() / scale, k.float() * (1 / scale), (k.float() / scale).to(k.dtype).float()
    first, *others = (each.clamp(-448, 448).to(CODES).float() for each in quotients)
    assert len(first.unique()) > 50 and all(torch.equal(first, each) for each in others)
