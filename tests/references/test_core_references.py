"""Each reference against something independent of it: torch's own op, a loop, or a worked example."""

import math
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from reference_calls import assert_same_with_gradients, random, reference
from torch.testing import assert_close


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def attention_by_loops(
    q, k, v, scale, causal=False, window=None, alibi_slopes=None, softcap=None, mask=None, bias=None
):
    """One sequence, [H,S,D], one score at a time."""
    rows = []
    for head in range(len(q)):
        shared = head // (len(q) // len(k))
        for i in range(q.shape[1]):
            p, scores = i + k.shape[1] - q.shape[1], {}
            for j in range(k.shape[1]):
                before = window and window[0] != -1 and j < p - window[0]
                after = window and window[1] != -1 and j > p + window[1]
                if (causal and j > p) or before or after or (mask is not None and not mask[head, i, j]):
                    continue
                score = scale * q[head, i] @ k[shared, j]
                score = softcap * torch.tanh(score / softcap) if softcap else score
                score = score if bias is None else score + bias[head, i, j]
                scores[j] = score if alibi_slopes is None else score - alibi_slopes[head] * abs(p - j)
            total = sum(score.exp() for score in scores.values())
            rows.append(
                sum((score.exp() / total * v[shared, j] for j, score in scores.items()), 0 * q[head, i])
            )
    return torch.stack(rows).view(q.shape) if rows else q


SLOPES = tensor([0.5, 0.25, 0.1, 0.05])
SCORE_OPTIONS = [{}, {"window": (2, -1)}, {"window": (1, 1), "alibi_slopes": SLOPES, "softcap": 1.5}]


@pytest.mark.parametrize("options", [*SCORE_OPTIONS, {"window": (3, -2)}])
@pytest.mark.parametrize(("causal", "queries", "keys"), [(False, 3, 5), (True, 3, 5), (True, 5, 3)])
def test_attention_matches_loops(options, causal, queries, keys):
    q, k, v = random(1, 4, queries, 3), random(1, 2, keys, 3), random(1, 2, keys, 3)
    mask, bias = torch.rand(1, 4, queries, keys) < 0.7, random(1, 4, queries, keys).detach()
    got = reference("attention", q, k, v, 0.7, causal, mask=mask, bias=bias, **options)
    expected = attention_by_loops(q[0], k[0], v[0], 0.7, causal, mask=mask[0], bias=bias[0], **options)
    assert_same_with_gradients(got, expected[None], (q, k, v))


def test_attention_matches_torch():
    q, k, v = (random(2, 3, 6, 4) for _ in range(3))
    expected = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)
    assert_same_with_gradients(reference("attention", q, k, v, 0.3, causal=True), expected, (q, k, v))


@pytest.mark.parametrize("options", SCORE_OPTIONS)
def test_varlen_matches_loops_over_its_sequences(options):
    queries, keys = [2, 0, 3, 1], [4, 2, 3, 0]
    q, k, v = random(6, 4, 3), random(9, 2, 3), random(9, 2, 3)
    ends = [torch.tensor([0, *counts]).cumsum(0).int() for counts in (queries, keys)]
    sequences = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
    expected = [
        attention_by_loops(*(x.transpose(0, 1) for x in each), 0.7, True, **options) for each in sequences
    ]
    got = reference("attention_varlen", q, k, v, *ends, 0.7, causal=True, **options)
    assert_same_with_gradients(got, torch.cat(expected, 1).transpose(0, 1), (q, k, v))


@pytest.mark.parametrize("options", SCORE_OPTIONS)
def test_paged_attention_reads_only_its_own_slots(options):
    q, k, v = random(1, 4, 3), random(5, 2, 3), random(5, 2, 3)
    caches = torch.full((2, 4, 3, 2, 3), math.nan, dtype=torch.float64)
    for cache, values in zip(caches, (k, v), strict=True):
        cache[2], cache[0, :2] = values[:3].detach(), values[3:].detach()
    got = reference(
        "paged_attention", q, *caches, torch.tensor([[2, 0, 1]]), torch.tensor([5]), 0.7, **options
    )
    expected = attention_by_loops(*(x.transpose(0, 1) for x in (q, k, v)), 0.7, **options)
    assert_close(got, expected.transpose(0, 1))


def test_kv_cache_write_worked_example():
    new, cache = tensor([1, 2, 3]).view(3, 1, 1), torch.zeros(2, 2, 1, 1, dtype=torch.float64)
    k_cache, v_cache = reference("kv_cache_write", new, -new, cache, cache, torch.tensor([2, -1, 1]))
    assert k_cache.flatten().tolist() == [0, 3, 1, 0]
    assert v_cache.flatten().tolist() == [0, -3, -1, 0]


def test_self_attention_matches_torch_with_regrouped_weights():
    x, weight, bias, out_weight, out_bias = (
        random(5, 2, 12),
        random(36, 12),
        random(36),
        random(12, 12),
        random(12),
    )
    y, returned_bias = reference("self_attention", x, weight, bias, out_weight, out_bias, 4, 4, causal=True)
    regrouped = [each.unflatten(0, (4, 3, 3)).transpose(0, 1).flatten(0, 2) for each in (weight, bias)]
    hidden = torch.ones(5, 5, dtype=torch.bool).triu(1)
    expected, _ = F.multi_head_attention_forward(
        x, x, x, 12, 4, *regrouped, None, None, False, 0.0, out_weight, out_bias, attn_mask=hidden
    )
    assert_same_with_gradients(y + returned_bias, expected, (x, weight, bias, out_weight))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_is_a_complex_product(interleaved):
    x, angles = random(2, 3, 2, 6), random(2, 3, 2).detach()
    real, imaginary = ([0, 2], [1, 3]) if interleaved else ([0, 1], [2, 3])
    turned = torch.complex(x[..., real], x[..., imaginary]) * torch.exp(1j * angles[:, :, None])
    expected = x.clone()
    expected[..., real], expected[..., imaginary] = turned.real, turned.imag
    assert_same_with_gradients(reference("rope", x, angles.cos(), angles.sin(), interleaved), expected, (x,))


def test_rope_table_worked_example():
    cos, sin = reference("rope_table", torch.tensor([0, 3]), 4, 100.0, torch.float32)
    assert_close(cos, tensor([[1, 1], [math.cos(3), math.cos(0.3)]]))
    assert_close(sin, tensor([[0, 0], [math.sin(3), math.sin(0.3)]]))


ACTIVATIONS = {"relu": F.relu, "silu": F.silu, "gelu": F.gelu, "gelu_tanh": torch.nn.GELU("tanh")}


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_ffn_and_activation_match_torch(kind):
    inputs = x, up, down, gate, *biases = [
        random(*shape) for shape in ((2, 3, 4), (5, 4), (4, 5), (5, 4), [5], [5], [4])
    ]
    inner = ACTIVATIONS[kind](F.linear(x, up, biases[0])) * F.linear(x, gate, biases[1])
    got = reference("ffn", x, up, down, kind, gate, *biases)
    assert_same_with_gradients(got, F.linear(inner, down, biases[2]), inputs)
    assert_close(reference("ffn", x, up, down, kind), F.linear(ACTIVATIONS[kind](F.linear(x, up)), down))
    assert_close(reference("activation", x, kind, gated=True), ACTIVATIONS[kind](x[..., :2]) * x[..., 2:])


def test_linear_and_norms_match_torch():
    x, residual, weight, bias, matrix = random(2, 3, 7), random(2, 3, 7), random(7), random(7), random(7, 7)
    assert_close(reference("linear", x, matrix, bias), F.linear(x, matrix, bias))
    assert_same_with_gradients(
        reference("rms_norm", x, weight, 0.1), F.rms_norm(x, [7], weight, 0.1), (x, weight)
    )
    expected = F.layer_norm(x, [7], weight, bias, 0.1)
    assert_same_with_gradients(reference("layer_norm", x, weight, bias, 0.1), expected, (x, weight, bias))
    expected = F.rms_norm(x + residual, [7], weight, 0.1), x + residual
    assert_close(reference("add_rms_norm", x, residual, weight, 0.1), expected)


def test_softmax_matches_torch():
    x, mask = random(4, 6), torch.tensor([True, False, True, True, False, True])
    expected = (x * 0.3).masked_fill(~mask, -math.inf).softmax(-1)
    assert_same_with_gradients(reference("softmax", x, 0.3, mask), expected, (x,))


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy_matches_torch(smoothing):
    logits, target = random(4, 6), torch.tensor([5, 2, 0, 2])
    expected = F.cross_entropy(logits, target, ignore_index=2, reduction="none", label_smoothing=smoothing)
    assert_same_with_gradients(reference("cross_entropy", logits, target, 2, smoothing), expected, (logits,))


def test_moe_topk_worked_example():
    logits = tensor([[1, 4, 2, 3]]).log()
    assert_close(reference("moe_topk", logits, 2), (tensor([[0.4, 0.3]]), torch.tensor([[1, 3]])))
    assert_close(reference("moe_topk", logits, 2, renormalize=True)[0], tensor([[4 / 7, 3 / 7]]))


def test_grouped_linear_matches_a_weight_for_each_row():
    x, weight = random(5, 3), random(3, 2, 3)
    expected = torch.einsum("tk,tnk->tn", x, weight[[0, 0, 2, 2, 2]])
    assert_same_with_gradients(
        reference("grouped_linear", x, weight, torch.tensor([2, 0, 3])), expected, (x, weight)
    )


def test_quantize_worked_examples():
    codes, scale = reference("quantize", tensor([[-254, 2.9, 101.2], [0, 0, 0]]), torch.int8)
    assert (codes.tolist(), scale.tolist()) == ([[-127, 1, 51], [0, 0, 0]], [2, 0])
    codes, scale = reference("quantize", tensor([[896, 600, -2.2]]), torch.float8_e4m3fn)
    assert (codes.tolist(), scale.tolist()) == ([[448, 288, -1.125]], [2])


def test_scaled_linear_worked_example():
    x, weight = (
        torch.tensor([[100, -128]], dtype=torch.int8),
        torch.tensor([[100, 1], [0, 2]], dtype=torch.int8),
    )
    got = reference("scaled_linear", x, weight, tensor([0.5]), tensor([2, 4]), torch.float16, tensor([1, 2]))
    assert got.tolist() == [[9873, -510]]


def test_the_op_in_the_manual_runs(workspace):
    page = (Path(__file__).parents[2] / "docs" / "op-api.md").read_text()
    workspace.write("suite/references/scale_shift.py", re.search(r"```python\n(.*?)```", page, re.S)[1])
    workspace.write("suite/cases/scale_shift.yaml", re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    workspace.write(
        "suite/backends/mine.py",
        """
        from kconform import Backend

        backend = Backend("mine")

        @backend.kernel("scale_shift")
        def scale_shift(x, shift, eps):
            wide = x.float()
            return (wide * (wide.square().sum(-1, keepdim=True) + eps).rsqrt() + shift).to(x.dtype)
        """,
    )
    run = ("run", "--suite", "suite", "--backend", "mine", "--op", "scale_shift", "--shard", "1/4")
    workspace.kconform(*run).expect(0, "mine: no findings")
