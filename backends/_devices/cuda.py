"""GPUs that torch calls `cuda`. torch has no CPU fallback for them, so there is none to turn off."""

from __future__ import annotations

import os

import torch

from kconform import Session, Unavailable

from .._shared.device_setup import device_index, pin_environment, pin_switches
from .._shared.system_versions import record_versions

_DRIVER_NODES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # Linux, WSL, ROCm
_NVIDIA_VERSIONS = {
    "driver": ("/sys/module/nvidia/version", ""),
    "firmware": ("/proc/driver/nvidia/gpus/*/information", "Video BIOS:"),
}
_AMD_VERSIONS = {
    "driver": ("/sys/module/amdgpu/version", ""),
    "firmware": ("/sys/class/drm/card*/device/vbios_version", ""),
}
_ENVIRONMENT = {
    "NVIDIA_TF32_OVERRIDE": "0",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",
    "HIPBLASLT_ALLOW_TF32": "0",
    # cuBLAS can build float32 products from bfloat16 ones, and float64 products from int8 ones.
    "CUBLAS_EMULATE_SINGLE_PRECISION": "0",
    "CUBLAS_EMULATE_DOUBLE_PRECISION": "0",
    "PYTORCH_TUNABLEOP_ENABLED": "0",
    "TRITON_F32_DEFAULT": "ieee",
}
_SWITCHES: dict[str, str | bool] = {
    "cuda.matmul.allow_tf32": False,
    "cudnn.allow_tf32": False,
    "fp32_precision": "ieee",
    "cuda.matmul.fp32_precision": "ieee",
    "cudnn.fp32_precision": "ieee",
    "cudnn.conv.fp32_precision": "ieee",
    "cudnn.rnn.fp32_precision": "ieee",
    "cuda.matmul.allow_fp16_reduced_precision_reduction": False,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": False,
    "cuda.matmul.allow_fp16_accumulation": False,
    # It picks the algorithm by timing, so a verdict could change from run to run.
    "cudnn.benchmark": False,
}


def present() -> bool:
    return torch.backends.cuda.is_built() and any(map(os.path.exists, _DRIVER_NODES))


def setup(session: Session) -> None:
    pin_environment(session, _ENVIRONMENT)
    if not torch.cuda.is_available():
        if torch.backends.cuda.is_built():
            raise Unavailable("torch sees no CUDA device: check the driver and CUDA_VISIBLE_DEVICES.")
        raise Unavailable(f"torch {torch.__version__} was built without CUDA.")
    index = device_index(session, torch.cuda.device_count())
    pin_switches(session, _SWITCHES)
    _pin_attention_sums(session)

    major, minor = torch.cuda.get_device_capability(index)
    session.device_name = torch.cuda.get_device_name(index)
    session.collectives = "nccl"
    versions = {
        "compute capability": f"{major}.{minor}",
        "cuda": torch.version.cuda,
        "hip": torch.version.hip,
        "cudnn": _cudnn_version(),
        "toolkit": _toolkit(),
    }
    record_versions(session, _AMD_VERSIONS if torch.version.hip else _NVIDIA_VERSIONS)
    session.versions.update({name: str(version) for name, version in versions.items() if version})
    if major < 8:
        session.refused_dtypes["bfloat16"] = f"bfloat16 needs compute capability 8.0, not {major}.{minor}"


def _pin_attention_sums(session: Session) -> None:
    switches = torch.backends.cuda
    if hasattr(switches, "allow_fp16_bf16_reduction_math_sdp"):
        switches.allow_fp16_bf16_reduction_math_sdp(False)
        allowed = switches.fp16_bf16_reduction_math_sdp_allowed()
        session.precision["torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()"] = allowed


def _toolkit() -> str | None:
    """The one that torch was built with."""
    if torch.version.hip:
        return f"HIP {torch.version.hip}"
    return torch.version.cuda and f"CUDA {torch.version.cuda}"


def _cudnn_version() -> object:
    try:
        return torch.backends.cudnn.version()
    except RuntimeError:  # a mismatched cuDNN must not stop the kernels that do not use it
        return "does not load"
