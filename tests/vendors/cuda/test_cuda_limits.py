"""A documented limit is `unsupported`, with its reason. Any other exception is a failure."""

import sys
from functools import partial

import torch

from ..harness import run_contract
from .edges import Edge, assert_edges
from .machines import install

FLOAT8, INT8 = {"format": "float8_e4m3fn"}, {"format": "int8"}


def test_the_limits_of_the_libraries(tmp_path):
    edges = [
        Edge("cuda_flash", "attention", "does not support non-null attn_mask", params={"alibi": True}),
        Edge("cuda_flash", "attention", None, {"seq_q": 2}, {"causal": True}),
        Edge("cuda_efficient", "attention", "EFFICIENT_ATTENTION: The last dimension", {"head_dim": 12}),
        Edge("cuda_cudnn", "attention", "CUDNN_ATTENTION: cudnn SDPA does not", {"seq_k": 1}),
        Edge("cuda_gemm", "scaled_linear", None, params=INT8),
        Edge("cuda_gemm", "scaled_linear", "more than 16 rows", {"tokens": 16}, INT8),
        Edge("cuda_gemm", "scaled_linear", "row-wise scaling", params=FLOAT8, dtype="float32"),
        Edge("cuda_gemm", "grouped_linear", "multiples of 8", {"in_features": 12}, dtype="bfloat16"),
        Edge("flash_attn", "attention", None, {"head_dim": 256}),
        Edge("flash_attn", "attention", "up to 256", {"head_dim": 264}),
        Edge("flash_attn", "attention", "no empty batch", {"batch": 0}),
        Edge("flash_attn", "paged_attention", "multiple of 256", {"block": 128}),
        Edge("flash_attn", "rope", "empty batch", {"batch": 0}, {"batched_tables": True}),
        Edge("flash_attn", "rms_norm", None, {"hidden": 32768}),
        Edge("flash_attn", "rms_norm", "64 KiB", {"hidden": 32769}),
    ]
    assert_edges(install, tmp_path, edges)


def test_the_limits_of_an_old_gpu(tmp_path):
    edges = [
        Edge("flash_attn", "attention", "compute capability 8.0"),
        Edge("cuda_gemm", "scaled_linear", "compute capability 8.9", params=FLOAT8),
    ]
    assert_edges(partial(install, (7, 5)), tmp_path, edges)


def crash(*arguments, softcap=None, **options):
    raise RuntimeError("CUDA error: operation not supported")


def install_crashing_kernels():
    install()
    torch.nn.functional.scaled_dot_product_attention = crash
    sys.modules["flash_attn"].flash_attn_func = crash


def test_any_other_exception_is_a_failure():
    backends = ["cuda_cudnn", "flash_attn"]
    report = run_contract(install_crashing_kernels, backends, ops=["attention"])
    crashed = [each for each in report.results if "CUDA error" in each["message"]]
    assert {each["backend"] for each in crashed} == set(backends)
    assert {(each["status"], each["check"]) for each in crashed} == {("failed", "raised")}
