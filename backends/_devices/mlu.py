"""Cambricon MLUs, through torch_mlu."""

from __future__ import annotations

import glob
import os
from importlib.util import find_spec

import torch

from kconform import Session, Unavailable

from .._shared.device_setup import device_index, pin_environment, pin_switches
from .._shared.system_versions import record_versions
from .._shared.vendor_library import import_library

_ENVIRONMENT = {
    "ENABLE_FALLBACK_TO_CPU": "0",
    "ENABLE_MLU_FAIL_FALLBACK": "0",
    "TORCH_ALLOW_TF32_CNMATMUL_OVERRIDE": "0",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",
}
_SWITCHES: dict[str, str | bool] = {
    "mlu.matmul.allow_tf32": False,
    "mlu.custom.allow_tf32": False,
    "cnnl.allow_tf32": False,
    "fp32_precision": "ieee",
    "mlu.matmul.fp32_precision": "ieee",
}
_VERSIONS = {
    "driver": ("/sys/module/cambricon_drv/version", ""),
    "firmware": ("/proc/driver/cambricon/mlus/*/information", "MLU Firmware Version:"),
}


def present() -> bool:
    return bool(glob.glob("/dev/cambricon_dev*")) and find_spec("torch_mlu") is not None


def setup(session: Session) -> None:
    pin_environment(session, _ENVIRONMENT)
    torch_mlu = import_library("torch_mlu")
    mlu = torch.mlu  # type: ignore[attr-defined]
    if not mlu.is_available():
        raise Unavailable("torch_mlu sees no MLU: check the driver and MLU_VISIBLE_DEVICES.")
    index = device_index(session, mlu.device_count())
    pin_switches(session, _SWITCHES)

    session.device_name = mlu.get_device_name(index)
    session.collectives = "cncl"
    session.versions["torch_mlu"] = str(getattr(torch_mlu, "__version__", "unknown"))
    toolkit = glob.escape(os.environ.get("NEUWARE_HOME") or "/usr/local/neuware")
    record_versions(session, {**_VERSIONS, "toolkit": (f"{toolkit}/version.txt", "")})
    session.refused_dtypes["float64"] = "torch_mlu narrows float64 to float32 on the device"
    mlu.set_device(index)  # the next question is about the current device
    if not mlu.is_bf16_supported():
        session.refused_dtypes["bfloat16"] = f"{session.device_name} has no bfloat16"
    if not hasattr(mlu, "is_fp8_supported"):
        session.refused_dtypes["float8_e4m3fn"] = "this release of torch_mlu has no float8"
    elif not mlu.is_fp8_supported():
        session.refused_dtypes["float8_e4m3fn"] = f"{session.device_name} has no float8"
