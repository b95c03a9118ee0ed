"""Documented limits are `unsupported`, other exceptions are failures, and failures state assumptions."""

import sys
from functools import partial

import pytest
import torch.nn.functional as F

from kconform.suite.discovery import Suites
from kconform.suite.single_case import case_of
from kconform.verdict.oracle import LocalOracle

from ..harness import Started, isolated
from . import tmo
from .machines import install

FLOAT8 = "float8_e4m3fn"
ROWS = {"batch": 1, "seq": 2, "hidden": 16}
PRODUCT = {"tokens": 3, "in_features": 256, "out_features": 128}
DELTA = {"heads": 2, "key_dim": 8, "value_dim": 8}
SMALL = {
    "attention": {"batch": 1, "heads": 2, "seq_q": 4, "seq_k": 4, "head_dim": 32},
    "paged_attention": {"batch": 2, "heads": 2, "seq": 20, "head_dim": 32},
    "paged_prefill": {"sequences": 2, "heads": 4, "kv_heads": 1, "seq_q": 32, "context": 9, "head_dim": 8},
    "kv_cache_write": {"tokens": 3, "kv_heads": 1, "head_dim": 8},
    "qk_norm_rope": {"tokens": 3, "heads": 32, "kv_heads": 2, "head_dim": 128},
    "sparse_indexer": {"tokens": 1, "keys": 40, "heads": 32, "head_dim": 128, "top": 48},
    "rope": {"batch": 2, "seq": 3, "heads": 1, "head_dim": 8},
    "linear": {"batch": 1, "seq": 2, "in_features": 8, "out_features": 8},
    "ffn": {"batch": 1, "seq": 2, "hidden": 64, "inter": 64},
    "moe_route": {"tokens": 3, "experts": 8, "k": 2},
    "scaled_linear": PRODUCT,
    "block_scaled_linear": PRODUCT,
    "weight_only_linear": PRODUCT,
    "top_k_top_p": {"batch": 2, "vocab": 10001},
    "sample": {"batch": 2, "vocab": 9},
    "gated_delta_step": {"batch": 2, **DELTA},
    "causal_conv1d_step": {"batch": 2, "channels": 8, "width": 4},
}
GATED_SILU = {"kind": "silu", "gated": True}
GROUPS = {"groups": 4, "top_groups": 2, "bias": "wide"}


def edge(op, reason, shapes=None, dtype="float16", **params):
    """`reason` is part of why the case is unsupported, or None where it must pass."""
    return op, reason, {"shapes": SMALL.get(op, ROWS) | (shapes or {}), "dtypes": dtype, "params": params}


EDGES = {
    ("tmo-1.12", "MLU690"): [
        edge("paged_attention", None, {"block": 64}),
        edge("paged_attention", "power of two up to 64", {"block": 128}),
        edge("paged_attention", "at most 128", {"heads": 129, "kv_heads": 1}),
        edge("paged_attention", None, {"heads": 256, "kv_heads": 1}, "bfloat16"),
        edge(
            "paged_attention", "at most 128", {"heads": 256, "kv_heads": 1}, "bfloat16", k_scale=1, v_scale=1
        ),
        edge("paged_prefill", None, {"block": 32}, return_lse=True, alibi=True),
        edge("paged_prefill", "at most 128 queries", {"block": 32, "seq_q": 33}),
        edge("paged_prefill", None, {"block": 16, "seq_q": 33}),
        edge("qk_norm_rope", None),
        edge("qk_norm_rope", "up to 32 heads", {"heads": 34}),
        edge("qk_norm_rope", "up to 128", {"head_dim": 130}),
        edge("sparse_indexer", None),
        edge("sparse_indexer", None, {"tokens": 40, "top": 9}),
        edge("sparse_indexer", "no more queries", {"tokens": 41}),
        edge("sparse_indexer", "32 or 64 heads", {"heads": 16}),
        edge("rope", None, {"head_dim": 256, "seq": 1}),
        edge("rope", "up to 256", {"head_dim": 258}),
        edge("rope", "10,240", {"batch": 10241, "seq": 1}),
        edge("rope", "input's dtype", float32_tables=True),
        edge("activation", "no relu", kind="relu"),
        edge("activation", None, dtype="float32", kind="gelu_tanh"),
        edge("activation", None, dtype="float32", **GATED_SILU, limit=255),
        edge("activation", "whole number", dtype="float32", **GATED_SILU, limit=256),
        edge("activation", "whole number", **GATED_SILU, limit=1.5),
        edge("activation", "no alpha", **GATED_SILU, limit=7, alpha=1.702),
        edge("rms_norm", None, dtype="float32"),
        edge("rms_norm", "narrows float64", dtype="float64"),
        edge("moe_route", None, score="sigmoid", **GROUPS),
        edge("moe_route", "by its best expert", score="softmax", **GROUPS),
        edge("scaled_linear", "float16 or bfloat16", dtype="float32", format="int8"),
        edge("block_scaled_linear", None, format="fp8", pow2_scales=True),
        edge("block_scaled_linear", "128 x 128", {"out_features": 64}, format="fp8"),
        edge("block_scaled_linear", "no nvfp4", format="nvfp4"),
        edge("weight_only_linear", None, {"group_size": 64}, format="int4"),
        edge("weight_only_linear", "from 64", {"group_size": 32}, format="int4"),
        edge("top_k_top_p", None, top_k=9999),
        edge("top_k_top_p", "below 10,000", top_k=10000),
        edge("sample", "no greedy", temperature=0),
        edge("gated_delta_step", None, {"key_dim": 128}),
        edge("gated_delta_step", "up to 128", {"value_dim": 129}),
        edge("causal_conv1d_step", "4 taps", {"width": 5}),
    ],
    ("tmo-1.8", "MLU590"): [
        edge("quantize", "MLU590 has no float8", to=FLOAT8),
        edge("block_scaled_linear", "MLU590 has no float8", format="mxfp4"),
        edge("scaled_linear", "MLU590 has no float8", format=FLOAT8),
        edge("kv_cache_write", "MLU590 has no float8", k_scale=1, v_scale=1),
        edge("paged_attention", "MLU590 has no float8", k_scale=1, v_scale=1),
        edge("activation", "no gelu_approximate", kind="gelu_tanh"),
        edge("gated_delta_step", "torch_mlu_ops.triton_ops is not installed"),
    ],
    ("tmo-1.3", "MLU370"): [
        edge("rms_norm", "MLU370 has no bfloat16", dtype="bfloat16"),
        edge("rms_norm", "no float32", dtype="float32"),
        edge("rope", "no float32", dtype="float32"),
        edge("ffn", None, dtype="float32", activation="silu"),
        edge("ffn", "one form of gelu", activation="gelu_tanh"),
        edge("attention", "does not return the lse", return_lse=True),
        edge("scaled_linear", None, dtype="float32", format="int8"),
    ],
}


def run_edges(machine, edges):
    machine()
    suites = Suites()
    backend = Started(suites, "mlu")
    cases = (case_of(suites.op(op), entry) for op, _, entry in edges)
    return [backend.check(LocalOracle(suites.op(case.op), case), case) for case in cases]


@pytest.mark.parametrize(("generation", "card"), EDGES)
def test_both_sides_of_each_limit(generation, card):
    edges = EDGES[generation, card]
    results = isolated(run_edges, partial(install, generation, card), edges)
    for (_, reason, _), result in zip(edges, results, strict=True):
        assert result["status"] == ("unsupported" if reason else "passed"), result
        assert (reason or "") in result["message"], result


def crash(*arguments):
    raise RuntimeError("CNRT error: operation not supported")


def install_a_library_that_breaks_our_assumptions():
    install()
    library = sys.modules[tmo.TMO]
    tmo.layers.MODES["gelu"] = partial(F.gelu, approximate="tanh")
    library.ffn, library.flash_attention, library.matmul = tmo.layers.ffn, crash, crash
    library.active = tmo.MIDDLE["active"]


def test_failures_say_what_they_assumed():
    edges = [
        edge("ffn", "ffn's gelu is the erf form", dtype="float32", activation="gelu"),
        edge("attention", "the last query lines up", {"seq_k": 9}, causal=True),
        edge("linear", "matmul takes empty tensors", {"batch": 0}),
        edge("attention", None, causal=True),
        # 1.12 documents this keyword, so there it is no limit.
        edge("activation", None, kind="gelu_tanh"),
    ]
    results = isolated(run_edges, install_a_library_that_breaks_our_assumptions, edges)
    for (_, assumption, _), result in zip(edges, results, strict=True):
        assert result["status"] == "failed", result
        assert assumption in result["message"] if assumption else "assumption" not in result["message"]
