"""A documented limit is `unsupported`, with its reason. Any other exception is a failure."""

import sys
from functools import partial

import torch

from .edges import Edge, assert_edges
from .machines import FLASH_ATTENTION, install
from .sampled import run_sample

FLOAT8, INT8 = {"format": "float8_e4m3fn"}, {"format": "int8"}
WIDE, SHIFTED = {"head_dim": 64}, {"alibi": True, "causal": True, "return_lse": True}


def test_the_limits_of_the_libraries(tmp_path):
    edges = [
        Edge("cuda_flash", "attention", "does not support non-null attn_mask", params={"alibi": True}),
        Edge("cuda_flash", "attention", None, {"seq_q": 2}, {"causal": True}),
        Edge("cuda_efficient", "attention", "EFFICIENT_ATTENTION: The last dimension", {"head_dim": 12}),
        Edge("cuda_cudnn", "attention", "CUDNN_ATTENTION: cudnn SDPA does not", {"seq_k": 1}),
        # torch gives that reason only once, unless it is asked.
        Edge("cuda_cudnn", "attention", "sequence length 1", {"seq_k": 1}, {"return_lse": True}),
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
        Edge("flash_attn", "attention", "and so its lse", params=SHIFTED),
        Edge("flash_attn", "attention", None, params=SHIFTED | {"causal": False}),
        Edge("flash_attn_3", "attention", "If V headdim is different", {"head_dim": 96}, {"v_dim": 32}),
        Edge("flash_attn_3", "attention", None, params={"v_dim": 512}),  # its backward declines
        Edge("flash_attn_3", "attention", None, {"batch": 0}),
        Edge("flash_attn_4", "paged_attention", None, {"block": 128}),
        Edge("flashinfer", "attention", "head size must be"),
        Edge("flashinfer", "attention", None, {"head_dim": 192}, {"v_dim": 128}),
        Edge("flashinfer", "attention", "and so its lse", WIDE, SHIFTED),
        Edge("flashinfer", "attention", "ALiBi needs a causal mask", WIDE, {"alibi": True}),
        Edge("flashinfer", "attention", "no more queries than keys", WIDE | {"seq_q": 5}, {"causal": True}),
        Edge("flashinfer", "attention", "end at the query", WIDE, {"window_right": 1}),
    ]
    assert_edges(install, tmp_path, edges)


def test_the_limits_of_an_old_gpu(tmp_path):
    edges = [
        Edge("flash_attn", "attention", "compute capability 8.0"),
        Edge("cuda_gemm", "scaled_linear", "compute capability 8.9", params=FLOAT8),
    ]
    assert_edges(partial(install, (7, 5)), tmp_path, edges)


def test_flash_attention_4_is_judged_on_its_forward_on_ampere():
    results = run_sample(partial(install, (8, 0)), ["flash_attn_4"], ["attention"], layouts=False).results
    assert {(each["status"], each["backward_declined"][-22:]) for each in results} == {
        ("passed", "compute capability 9.0")
    }


def install_without_a_compiler():
    def compile_first(*arguments, **options):
        raise RuntimeError("Could not find nvcc and default cuda_home='/usr/local/cuda' doesn't exist")

    install()
    sys.modules["flashinfer"].rmsnorm = sys.modules["flashinfer"].BatchDecodeWithPagedKVCacheWrapper.keep = (
        compile_first
    )


def test_a_kernel_that_flashinfer_cannot_compile_is_unsupported(tmp_path):
    edges = [Edge("flashinfer", "rms_norm", "nvcc"), Edge("flashinfer", "paged_attention", "nvcc", WIDE)]
    assert_edges(install_without_a_compiler, tmp_path, edges)


def crash(*arguments, softcap=None, return_lse=False, **options):
    raise RuntimeError("CUDA error: operation not supported")


def install_crashing_kernels():
    install()
    torch.nn.functional.scaled_dot_product_attention = crash
    for module in ("flash_attn", "flash_attn_interface", "flash_attn.cute.interface"):
        sys.modules[module].flash_attn_func = crash
    sys.modules["flashinfer"].BatchPrefillWithRaggedKVCacheWrapper.run = crash


def test_any_other_exception_is_a_failure():
    backends = ["cuda_cudnn", *FLASH_ATTENTION, "flashinfer"]
    report = run_sample(install_crashing_kernels, backends, ["attention"], layouts=False)
    crashed = [each for each in report.results if "CUDA error" in each["message"]]
    assert {each["backend"] for each in crashed} == set(backends)
    assert {(each["status"], each["check"]) for each in crashed} == {("failed", "raised")}
