"""Attention over caches against torch and transformers, and what its inputs promise a kernel."""

import math
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from reference_calls import SUITES
from torch.testing import assert_close

from kconform.contract.inputs import CaseInputs
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand

PREFILL = {"sequences": 7, "heads": 6, "kv_heads": 2, "seq_q": 9, "context": 43, "head_dim": 8, "block": 4}
DECODE = {"batch": 7, "seq": 43, "heads": 3, "v_dim": 16, "rope_dim": 8, "block": 4}
SPARSE = {"tokens": 9, "kv_rows": 300, "top": 21, "heads": 3, "v_dim": 16, "rope_dim": 8}
LENGTHS = ["ragged", "equal", "mixed", "decodes_first", "as_if_equal", "empty", "edges"]


def call(op, shapes, **params):
    """A case's arguments, and the reference's result for them."""
    (case,) = expand(read_entry(SUITES.op(op), {"shapes": shapes, "params": params, "dtypes": "float32"}))
    arguments = {
        name: value.double() if torch.is_tensor(value) and value.is_floating_point() else value
        for name, value in CaseInputs(SUITES.op(op), case).arguments.items()
    }
    return SimpleNamespace(**arguments), SUITES.op(op).compute(**arguments)


def tokens_of(cache, pages, length):
    return torch.cat([cache[page] for page in pages])[:length]


def sequences(given):
    """Of each sequence with queries: q, k and v as [1,H,S,D], and how far each key lies behind each query."""
    for q, pages, length in zip(
        given.q.split(given.cu_seqlens_q.diff().tolist()), given.block_table, given.seq_lens, strict=True
    ):
        if len(q):
            k, v = (tokens_of(cache, pages, length) for cache in (given.k_cache, given.v_cache))
            behind = torch.arange(length)[-len(q) :, None] - torch.arange(length)
            yield *(each.transpose(0, 1)[None] for each in (q, k, v)), behind


def hiding(behind, window):
    return torch.zeros(behind.shape).double().masked_fill((behind < 0) | (behind > window), -math.inf)


def flash(q, k, v, scale, bias=None):
    """torch's fused kernel on one sequence. Gives [Sq,H,D] and [Sq,H]."""
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    results = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias, scale=scale)
    return tuple(each[0].transpose(0, 1) for each in results)


def joined(results):
    return tuple(torch.cat(each) for each in zip(*results, strict=True))


@pytest.mark.parametrize("pages", ["shuffled", "shared", "ordered"])
@pytest.mark.parametrize("lengths", LENGTHS)
def test_prefill_is_torchs_attention_on_each_sequence(lengths, pages):
    given, got = call("paged_prefill", PREFILL, lengths=lengths, pages=pages, spare_pages=2, return_lse=True)
    expected = [flash(*qkv, given.scale, hiding(behind, math.inf)) for *qkv, behind in sequences(given)]
    assert_close(got, joined(expected))


def test_prefill_with_codes_slopes_and_a_window_whose_earlier_pages_are_freed():
    options = {"k_scale": 0.01, "v_scale": 0.04, "alibi": True, "window_left": 5, "return_lse": True}
    given, got = call("paged_prefill", PREFILL, freed_pages=True, **options)
    expected, freed = [], 0
    for q, k, v, behind in sequences(given):
        seen = behind[0] <= 5
        freed += k[:, :, ~seen].isnan().sum()
        bias = (hiding(behind, 5) - given.alibi_slopes[:, None, None] * behind)[None, ..., seen]
        k, v = k[:, :, seen] * given.k_scale, v[:, :, seen] * given.v_scale
        expected.append(flash(q, k, v, given.scale, bias))
    assert freed
    assert_close(got, joined(expected))


@pytest.mark.libraries
@pytest.mark.parametrize(("model", "option"), [("gemma2", {"softcap": 1.5}), ("gpt_oss", {"sinks": "near"})])
def test_prefill_caps_and_sinks_as_the_models_do(modeling, model, option):
    given, got = call("paged_prefill", PREFILL, window_left=20, **option)
    layer = SimpleNamespace(sinks=given.sinks, num_key_value_groups=3, training=False)
    attend = modeling(model).eager_attention_forward
    expected = [
        attend(layer, *qkv, hiding(behind, 20), scaling=given.scale, softcap=given.softcap)[0][0]
        for *qkv, behind in sequences(given)
    ]
    # Gemma's softmax is in float32.
    assert_close(got, torch.cat(expected), atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("lengths", ["ragged", "equal", "edges", "empty"])
def test_mla_decode_is_torchs_attention_on_one_shared_head(lengths):
    given, (y, lse) = call("mla_decode", DECODE, lengths=lengths, return_lse=True)
    for row, length in enumerate(given.seq_lens):
        expected = torch.zeros_like(given.q[:1]), torch.full_like(lse[:1], -math.inf)
        if length:
            k = tokens_of(given.cache, given.block_table[row], length)[None, None]
            expected = flash(given.q[row, None, :, None], k, k, given.scale)
        assert_close((y[row], lse[row]), (expected[0][0, :, : given.v_dim], expected[1][0]))


@pytest.mark.parametrize("order", ["shuffled", "ascending", "consecutive"])
@pytest.mark.parametrize("padding", ["mixed", "empty", "none", "tail", "head", "scattered", "gap"])
def test_sparse_attention_is_torchs_attention_on_distinct_listed_rows(padding, order):
    given, y = call("sparse_attention", SPARSE, padding=padding, order=order, unused_nan=True)
    assert given.kv[[0, -1]].isnan().all()
    for q, ids, got in zip(given.q, given.indices.tolist(), y, strict=True):
        listed = [each for each in ids if each != -1]
        assert len(set(listed)) == len(listed)
        k, expected = given.kv[listed], torch.zeros_like(got)
        if listed:
            expected = F.scaled_dot_product_attention(q, k, k[:, : given.v_dim], scale=given.scale)
        assert_close(got, expected)


@pytest.mark.libraries
def test_sparse_attention_is_that_of_deepseek(modeling):
    given, got = call("sparse_attention", SPARSE)
    deepseek, k = modeling("deepseek_v32"), given.kv[None, None]
    config = SimpleNamespace(_attn_implementation="eager")
    mask = deepseek.build_attention_mask_from_topk(config, given.indices[None], given.q, len(given.kv))
    layer = SimpleNamespace(num_key_value_groups=SPARSE["heads"], training=False)
    q, v = given.q.transpose(0, 1)[None], k[..., : given.v_dim]
    expected = deepseek.eager_attention_forward(layer, q, k, v, mask, given.scale)[0][0]
    assert_close(got, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("pages", ["shuffled", "shared", "ordered"])
def test_a_cache_holds_nan_in_every_slot_that_no_sequence_has(pages):
    given, _ = call("mla_decode", DECODE, pages=pages, spare_pages=2)
    slots = torch.arange(given.cache.shape[:2].numel()).view(given.cache.shape[:2])
    used = torch.cat([tokens_of(slots, *row) for row in zip(given.block_table, given.seq_lens, strict=True)])
    assert given.block_table.min() >= 0
    assert torch.equal(given.cache.isfinite().any(-1), torch.isin(slots, used))
    assert (len(used.unique()) < len(used)) == (pages == "shared")
