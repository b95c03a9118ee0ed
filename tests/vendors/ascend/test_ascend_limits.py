"""A documented limit of a chip or a release is `unsupported`, with its reason, and never a failure."""

from functools import partial

import pytest
import yaml

from ..harness import run_contract
from . import torch_npu_library

pytestmark = pytest.mark.libraries

ATTENTION = {"batch": 1, "heads": 2, "seq_q": 4, "seq_k": 4, "head_dim": 16}
PAGED = {"batch": 2, "heads": 2, "seq": 20, "head_dim": 16, "block": 16}
ROPE = {"batch": 2, "seq": 1, "heads": 2, "head_dim": 8}
ROWS = {"batch": 1, "seq": 32, "hidden": 32}
GROUPS = {"tokens": 4, "experts": 2, "in_features": 2, "out_features": 2}

# op, the sizes just within a limit, the change that passes it, the reason
EDGES = [
    ("attention", ATTENTION | {"heads": 256}, {"heads": 257}, "at most 256 heads"),
    ("attention", ATTENTION | {"head_dim": 768}, {"head_dim": 769}, "head sizes up to 768"),
    ("attention", ATTENTION | {"seq_k": 1}, {"seq_k": 0}, "no empty batch or sequence"),
    ("paged_attention", PAGED | {"block": 512}, {"block": 528}, "up to 512"),
    ("paged_attention", PAGED | {"block": 48}, {"block": 24}, "a multiple of 16"),
    ("paged_attention", PAGED | {"heads": 64, "kv_heads": 1}, {"heads": 65}, "64 per KV head"),
    ("rope", ROPE | {"head_dim": 894}, {"head_dim": 896}, "fewer than 896 channels"),
    ("rope", ROPE | {"heads": 999}, {"heads": 1000}, "below 1000"),
    ("softmax", ROWS | {"hidden": 4096}, {"hidden": 4128}, "up to 4096"),
    ("softmax", ROWS | {"seq": 64}, {"seq": 33}, "multiples of 32"),
    ("grouped_linear", GROUPS | {"experts": 1024}, {"experts": 1025}, "at most 1024 groups"),
]


def entry(name, shapes, **params):
    return {"name": name, "shapes": shapes, "dtypes": "float16", "params": params}


def run_entries(folder, entries_by_op):
    for op, entries in entries_by_op.items():
        (folder / f"{op}.yaml").write_text(yaml.safe_dump({"op": op, "cases": entries}))
    return run_contract(torch_npu_library.install, ["npu"], "standard", list(entries_by_op), [folder])


@pytest.fixture(scope="module")
def edge_results(tmp_path_factory):
    entries = {}
    for index, (op, within, change, _) in enumerate(EDGES):
        params = {"scale": 0.5} if op == "softmax" else {}
        pair = entry(f"within{index}", within, **params), entry(f"past{index}", within | change, **params)
        entries.setdefault(op, []).extend(pair)
    report = run_entries(tmp_path_factory.mktemp("edges"), entries)
    return {each["case"].split("-")[1]: each for each in report.results}


@pytest.mark.parametrize("index", range(len(EDGES)), ids=[f"{op}: {reason}" for op, *_, reason in EDGES])
def test_a_case_runs_up_to_a_limit_and_is_refused_past_it(index, edge_results):
    within, past = edge_results[f"within{index}"], edge_results[f"past{index}"]
    assert within["status"] == "passed", within["message"]
    assert past["status"] == "unsupported"
    assert EDGES[index][-1] in past["message"]


def test_a_deviation_in_canns_source_is_not_waived_and_its_failure_names_it(tmp_path):
    far_below = entry("far_below", ROWS, mask="scattered", shift=-3e4) | {"dtypes": "float32"}
    (result,) = run_entries(tmp_path, {"softmax": [far_below]}).results
    assert (result["status"], result["check"]) == ("failed", "values")
    assert "only sets its score to -10000" in result["message"]


def ops_that_pass(report):
    report.assert_no_findings()
    return {each["op"] for each in report.select(status="passed")}


def reasons(report, **fields):
    return {each["message"] for each in report.select(**fields)}


def test_a_bare_ascend910b_is_first_generation():
    report = run_contract(partial(torch_npu_library.install, "Ascend910B"), ["npu"])
    assert ops_that_pass(report) - {"rope"} == {"activation", "layer_norm", "linear", "rms_norm", "softmax"}
    assert reasons(report, dtype="bfloat16") == {"the Ascend910B has no bfloat16"}
    assert "npu_fusion_attention is not available on the first-generation 910" in reasons(report)


def test_the_310p_decodes_but_does_not_train():
    report = run_contract(partial(torch_npu_library.install, "Ascend310P3"), ["npu", "npu_infer"])
    passing = ops_that_pass(report)
    assert {"paged_attention", "add_rms_norm"} <= passing
    assert not passing & {"attention", "attention_varlen", "ffn", "scaled_linear"}
    assert not report.select(backend="npu_infer", status="passed")


def test_an_a3_has_every_op():
    run_contract(partial(torch_npu_library.install, "Ascend910_9391"), ["npu", "npu_infer"]).assert_conforms()


def test_the_950_has_float8():
    install = partial(torch_npu_library.install, "Ascend950PR_9599")
    report = run_contract(install, ["npu"], ops=["quantize", "scaled_linear"])
    report.assert_conforms()
    passed = report.select(status="passed")
    assert {each["op"] for each in passed if "float8" in each["case"]} == {"quantize", "scaled_linear"}


def test_an_earlier_release_loses_only_the_cases_that_need_its_missing_function():
    install = partial(torch_npu_library.install, without=["npu_fusion_attention_v2"])
    report = run_contract(install, ["npu"], ops=["attention"])
    report.assert_conforms()
    assert "torch_npu 2.13.0 has no npu_fusion_attention_v2" in reasons(report, status="unsupported")
