"""A documented limit of a chip or a release is `unsupported`, with its reason, and never a failure."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch

from ..harness import isolated
from . import mindspeed_library
from .sample import A2, A950, cases_of, run_case, run_sample, start

pytestmark = pytest.mark.libraries

P310, FIRST = "Ascend310P3", "Ascend910B"
ATTENTION = {"batch": 1, "heads": 2, "seq_q": 4, "seq_k": 4, "head_dim": 16}
PAGED = {"batch": 2, "heads": 2, "seq": 20, "head_dim": 16, "block": 16}
PREFILL = {"sequences": 2, "heads": 2, "seq_q": 3, "context": 20, "head_dim": 128, "block": 128}
MLA = {"batch": 2, "heads": 2, "seq": 20, "v_dim": 512, "rope_dim": 64, "block": 128}
INDEXER = {"tokens": 2, "keys": 9, "heads": 2, "head_dim": 128, "top": 4}
ROPE = {"batch": 2, "seq": 1, "heads": 2, "head_dim": 8}
ROWS = {"batch": 1, "seq": 32, "hidden": 32}
GROUPS = {"tokens": 4, "experts": 2, "in_features": 16, "out_features": 32}
CONV = {"batch": 2, "channels": 64, "width": 3}
PARAMS = {
    "softmax": {"scale": 0.5},
    "scaled_grouped_linear": {"format": "int8"},
    "causal_conv1d_step": {"bias": False, "silu": False},
}

# backend and chip: op, the sizes just within a limit, the change that passes it, the reason
EDGES = {
    ("npu", A2): [
        ("attention", ATTENTION | {"heads": 256}, {"heads": 257}, "at most 256 heads"),
        ("attention", ATTENTION | {"head_dim": 768}, {"head_dim": 769}, "head sizes up to 768"),
        ("attention", ATTENTION | {"seq_k": 1}, {"seq_k": 0}, "no empty batch or sequence"),
        ("paged_attention", PAGED | {"block": 512}, {"block": 528}, "up to 512"),
        ("paged_attention", PAGED | {"block": 48}, {"block": 24}, "a multiple of 16"),
        ("paged_attention", PAGED | {"heads": 64, "kv_heads": 1}, {"heads": 65}, "64 heads per KV head"),
        ("paged_attention", PAGED | {"batch": 1}, {"batch": 0}, "no empty batch"),
        ("paged_prefill", PREFILL | {"block": 1024}, {"block": 1040}, "up to 1024"),
        ("paged_prefill", PREFILL, {"head_dim": 96}, "64, 128 and 256"),
        ("mla_decode", MLA | {"heads": 128}, {"heads": 96}, "a power of two of heads"),
        ("sparse_indexer", INDEXER | {"top": 3072}, {"top": 2049}, "a multiple of 1024"),
        ("rope", ROPE | {"head_dim": 894}, {"head_dim": 896}, "fewer than 896 channels"),
        ("rope", ROPE | {"heads": 999}, {"heads": 1000}, "below 1000"),
        ("softmax", ROWS | {"hidden": 4096}, {"hidden": 4128}, "up to 4096"),
        ("softmax", ROWS | {"seq": 64}, {"seq": 33}, "multiples of 32"),
        ("grouped_linear", GROUPS | {"experts": 1024}, {"experts": 1025}, "at most 1024 groups"),
    ],
    ("npu", P310): [
        ("paged_attention", PAGED | {"head_dim": 32}, {"head_dim": 24}, "that 16 divides"),
        ("paged_attention", PAGED | {"heads": 32, "kv_heads": 1}, {"heads": 33}, "at most 32 heads"),
        ("paged_attention", PAGED | {"kv_heads": 2, "head_dim": 144}, {"kv_heads": 1}, "of size up to 128"),
    ],
    ("npu", A950): [("causal_conv1d_step", CONV, {"width": 4}, "a width of 3")],
    ("npu_infer", A2): [
        ("paged_attention", PAGED | {"head_dim": 24}, {"head_dim": 20}, "a multiple of 16 bytes"),
        ("scaled_grouped_linear", GROUPS, {"out_features": 16}, "that 32 divides"),
    ],
}
FLAT_EDGES = [(*place, *edge) for place, edges in EDGES.items() for edge in edges]
OF_OLD_CHIPS = [
    "activation",
    "add_rms_norm",
    "attention",
    "ffn",
    "paged_attention",
    "rms_norm",
    "scaled_linear",
]
CACHE = {"tokens": 5, "kv_heads": 2, "head_dim": 16, "block": 16}


def run_one(started, op, shapes, dtype="float16", **params):
    (case,) = cases_of(op, [{"name": "edge", "shapes": shapes, "dtypes": dtype, "params": params}])
    return run_case(started, case)


def run_everything():
    found = SimpleNamespace(edges=[])
    for place, edges in EDGES.items():
        started = start(*place)
        for op, within, change, _ in edges:
            found.edges.append(
                [run_one(started, op, each, **PARAMS.get(op, {})) for each in (within, within | change)]
            )
    found.chips = {chip: run_sample(start("npu", chip), OF_OLD_CHIPS, most=3) for chip in (FIRST, P310)}
    found.infer_on_310p = run_sample(start("npu_infer", P310), ["paged_attention", "scaled_linear"])
    found.low_scores = run_one(start("npu"), "softmax", ROWS, "float32", mask="scattered", shift=-3e4)
    found.padded = run_one(start("npu"), "mla_decode", MLA | {"batch": 5}, lengths="empty", return_lse=True)

    early = start("npu", without=["npu_fusion_attention_v2"])
    found.without_v2 = [run_one(early, "attention", ATTENTION, alibi=each) for each in (False, True)]
    with patch.object(torch.ops.npu, "npu_scatter_pa_kv_cache", None):
        found.cache_of_7_3 = run_one(early, "kv_cache_write", CACHE)

    newer = start("mindspeed")
    mindspeed_library.install(megatron="0.16.0")
    with patch.object(mindspeed_library, "_slopes", torch.zeros):
        found.other_megatron = run_one(newer, "attention", ATTENTION, alibi=True)
    return found


@pytest.fixture(scope="module")
def found():
    return isolated(run_everything)


@pytest.mark.parametrize(
    "index", range(len(FLAT_EDGES)), ids=[f"{each[2]}: {each[-1]}" for each in FLAT_EDGES]
)
def test_a_case_runs_up_to_a_limit_and_is_refused_past_it(index, found):
    within, past = found.edges[index]
    assert within["status"] == "passed", within["message"]
    assert past["status"] == "unsupported"
    assert FLAT_EDGES[index][-1] in past["message"]


def test_a_deviation_in_canns_source_is_not_waived_and_its_failure_names_it(found):
    assert (found.low_scores["status"], found.low_scores["check"]) == ("failed", "values")
    assert "only sets its score to -10000" in found.low_scores["message"]


def test_a_sequence_with_no_keys_passes(found):
    assert found.padded["status"] == "passed", found.padded["message"]


def ops_that_pass(report):
    report.assert_no_findings()
    return {each["op"] for each in report.select(status="passed")}


def reasons(report, **fields):
    return {each["message"] for each in report.select(**fields)}


def test_a_bare_ascend910b_is_first_generation(found):
    report = found.chips[FIRST]
    assert ops_that_pass(report) == {"activation", "rms_norm"}
    assert reasons(report, dtype="bfloat16") == {"the Ascend910B has no bfloat16"}
    assert "npu_fusion_attention is not available on the first-generation 910" in reasons(report)


def test_the_310p_decodes_but_does_not_train(found):
    assert ops_that_pass(found.chips[P310]) == {"activation", "add_rms_norm", "paged_attention", "rms_norm"}
    assert not ops_that_pass(found.infer_on_310p)


def test_an_earlier_release_loses_only_the_cases_that_need_its_missing_function(found):
    plain, alibi = found.without_v2
    assert plain["status"] == "passed"
    assert (alibi["status"], alibi["message"]) == (
        "unsupported",
        "torch_npu 2.13.0 has no npu_fusion_attention_v2",
    )


def test_a_release_before_26_writes_the_cache_with_atbs_function(found):
    result = found.cache_of_7_3
    assert (result["status"], result["function"]) == ("passed", "torch_npu._npu_reshape_and_cache")


def test_a_failure_on_another_megatron_says_that_it_is_another(found):
    assert "MindSpeed's branch for Megatron 0.16.0" in found.other_megatron["message"]
