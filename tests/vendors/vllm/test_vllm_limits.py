"""A documented limit is `unsupported`, with its reason. Any other exception is a failure."""

import sys
from functools import partial

from ..cuda.edges import Edge, assert_edges
from ..harness import run_contract
from .library import MIDDLE, OLD
from .machines import install

FLOAT8, INT8 = {"format": "float8_e4m3fn"}, {"format": "int8"}


def test_the_limits_of_the_latest_release(tmp_path):
    edges = [
        Edge("vllm", "attention", None, {"head_dim": 40}),
        Edge("vllm", "attention", None, {"head_dim": 512}),
        Edge("vllm", "attention", "up to 256", {"head_dim": 512}, {"alibi": True}),
        Edge("vllm", "attention", "sinks in bfloat16", params={"sinks": "near"}),
        Edge("vllm", "paged_attention", "multiple of 16", {"block": 8}),
        Edge("vllm", "scaled_linear", "multiples of 16", {"out_features": 24}, INT8),
        Edge("vllm", "quantize", "1/(448*512)", params={"to": "float8_e4m3fn"}, values="tiny"),
        Edge("vllm", "quantize", None, params={"to": "int8"}, values="tiny"),
        Edge("vllm", "quantize", None, {"hidden": 1}, {"to": "float8_e4m3fn"}),
        Edge("vllm_paged", "paged_attention", "no longer has paged_attention_v1"),
    ]
    assert_edges(install, tmp_path, edges)


def test_the_limits_of_an_old_release_on_an_old_gpu(tmp_path):
    edges = [
        Edge("vllm", "attention", "compute capability 8.0"),
        Edge("vllm", "rms_norm", "not 7.5", dtype="bfloat16"),
        Edge("vllm", "layer_norm", "vLLM 0.35 or later"),
        Edge("vllm", "scaled_linear", None, params=INT8),
        Edge("vllm", "scaled_linear", "compute capability 8.9", params=FLOAT8),
        Edge("vllm", "rope", "expected scalar type", params={"float32_tables": True}),
        Edge("vllm", "moe_topk", "cannot renormalise", params={"renormalize": True}),
        Edge("vllm_paged", "paged_attention", "Unsupported block size", {"block": 64}),
    ]
    assert_edges(partial(install, OLD, (7, 5)), tmp_path, edges)


def test_the_limits_that_a_build_states_itself(tmp_path):
    edges = [
        Edge("vllm", "scaled_linear", "Int8 not supported", params=INT8),
        Edge("vllm", "scaled_linear", None, params=FLOAT8),
        Edge("vllm", "attention", "multiple of 32", {"head_dim": 40}),
    ]
    assert_edges(partial(install, MIDDLE, (10, 0)), tmp_path, edges)


def crash(*arguments, **options):
    raise RuntimeError("CUDA error: operation not supported")


def install_a_crashing_kernel():
    install()
    sys.modules["vllm.vllm_flash_attn"].flash_attn_varlen_func = crash


def test_any_other_exception_is_a_failure():
    report = run_contract(install_a_crashing_kernel, ["vllm"], ops=["attention_varlen"])
    crashed = [each for each in report.results if "CUDA error" in each["message"]]
    assert {(each["status"], each["check"]) for each in crashed} == {("failed", "raised")}
