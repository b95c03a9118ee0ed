"""Documented limits are `unsupported`, other exceptions are failures, and failures state assumptions."""

import sys
from functools import partial

import torch.nn.functional as F

from ..cuda.edges import Edge, assert_edges
from ..harness import run_contract
from . import tmo_standin
from .machines import install

FLOAT8 = "float8_e4m3fn"
edge = partial(Edge, "mlu")


def test_the_limits_of_the_latest_library_on_a_card_without_float8(tmp_path):
    edges = [
        edge("paged_attention", None, {"block": 64}),
        edge("paged_attention", "power of two up to 64", {"block": 128}),
        edge("paged_attention", "at most 128", {"heads": 129, "kv_heads": 1}),
        edge("paged_attention", None, {"heads": 256, "kv_heads": 1}, dtype="bfloat16"),
        edge("rope", None, {"head_dim": 256, "seq": 1}),
        edge("rope", "up to 256", {"head_dim": 258}),
        edge("rope", "10,240", {"batch": 10241, "seq": 1}),
        edge("rope", "input's dtype", params={"float32_tables": True}),
        edge("activation", "no relu", params={"kind": "relu"}),
        edge("activation", None, params={"kind": "gelu_tanh"}, dtype="float32"),
        edge("rms_norm", None, dtype="float32"),
        edge("rms_norm", "narrows float64", dtype="float64"),
        edge("quantize", "no float8", params={"to": FLOAT8}),
        edge("scaled_linear", "no float8", params={"format": FLOAT8}),
        edge("scaled_linear", "float16 or bfloat16", params={"format": "int8"}, dtype="float32"),
    ]
    assert_edges(partial(install, card="MLU590"), tmp_path, edges)


def test_the_limits_of_the_earlier_library_on_an_older_card(tmp_path):
    edges = [
        edge("rms_norm", "MLU370 has no bfloat16", dtype="bfloat16"),
        edge("rms_norm", "no float32", dtype="float32"),
        edge("rope", "no float32", dtype="float32"),
        edge("ffn", None, params={"activation": "silu"}, dtype="float32"),
        edge("ffn", "one form of gelu", params={"activation": "gelu_tanh"}),
        edge("activation", "1.12 and later", params={"kind": "gelu_tanh"}),
        edge("quantize", "int8 only", params={"to": FLOAT8}),
        edge("scaled_linear", "int8 only", params={"format": FLOAT8}),
        edge("scaled_linear", None, params={"format": "int8"}, dtype="float32"),
    ]
    assert_edges(partial(install, "tmo-1.3", "MLU370"), tmp_path, edges)


def crash(*arguments):
    raise RuntimeError("CNRT error: operation not supported")


def install_a_library_that_breaks_our_assumptions():
    install("tmo-1.3")
    library = sys.modules["torch_mlu_ops"]
    tmo_standin.MODES["gelu"] = partial(F.gelu, approximate="tanh")
    library.flash_attention = library.matmul = crash


def test_failures_say_what_they_assumed():
    report = run_contract(
        install_a_library_that_breaks_our_assumptions, ["mlu"], ops=["ffn", "attention", "linear"]
    )
    said = {
        op: [each["message"] for each in report.select(op=op, status="failed")] for _, op in report.kernels
    }
    assert said["ffn"]
    assert all("ffn's gelu is the erf form" in message for message in said["ffn"])
    assert {"the last query lines up" in message for message in said["attention"]} == {True, False}
    assert {(each["status"], each["check"]) for each in report.select(op="linear")} == {("failed", "raised")}
