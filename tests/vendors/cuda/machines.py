"""Whole pretend CUDA machines, for the harness to install."""

from . import flash_standin, gpu_standin

FUSED = ["cuda_flash", "cuda_efficient", "cuda_cudnn", "cuda_gemm", "flash_attn"]


def install(capability=(9, 0)):
    gpu_standin.install(capability)
    flash_standin.install()
