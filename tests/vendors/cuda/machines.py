"""Whole pretend CUDA machines, for the harness to install."""

from . import flash_3_4_standin, flash_standin, flashinfer_standin, gpu_standin

TORCH = ["cuda_flash", "cuda_efficient", "cuda_cudnn", "cuda_gemm"]
FLASH_ATTENTION = ["flash_attn", "flash_attn_3", "flash_attn_4"]
FUSED = [*TORCH, *FLASH_ATTENTION, "flashinfer"]


def install(capability=(9, 0)):
    gpu_standin.install(capability)
    flash_standin.install()
    flash_3_4_standin.install()
    flashinfer_standin.install()
