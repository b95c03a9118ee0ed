"""Whole pretend CUDA machines, for the harness to install."""

from . import flash_standin, gpu_standin, vllm_standin

FUSED = ["cuda_flash", "cuda_efficient", "cuda_cudnn", "cuda_gemm", "flash_attn", "vllm"]


def install(vllm=vllm_standin.NEW, capability=(9, 0)):
    gpu_standin.install(capability)
    flash_standin.install()
    vllm_standin.install(vllm)
