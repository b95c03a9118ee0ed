"""Huawei Ascend NPUs, through torch_npu."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kconform import Session, Unavailable

from .._shared.ascend.chips import OLDER, Family, family
from .._shared.ascend.host_fallback import allow_warnings, refuse_host_fallback
from .._shared.ascend.internal_formats import pin_internal_formats
from .._shared.device_setup import device_index
from .._shared.system_versions import record_versions
from .._shared.vendor_library import import_library

# Users may set these to change which kernels run, or how they sum.
RECORDED_VARIABLES = (
    "ASCEND_LAUNCH_BLOCKING",
    "HCCL_DETERMINISTIC",
    "TASK_QUEUE_ENABLE",
    "TORCH_NPU_USE_COMPATIBLE_IMPL",
)
_VERSIONS = {name: (f"/usr/local/Ascend/{name}/version.info", "Version=") for name in ("driver", "firmware")}


def present() -> bool:
    return any(Path("/dev").glob("davinci[0-9]*")) and find_spec("torch_npu") is not None


def setup(session: Session) -> None:
    allow_warnings()
    # Not recorded: most releases ignore it, and nothing tells whether this one does.
    os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
    # After one error the launch queue drops every later op in silence. Without it, each call raises its own.
    os.environ.setdefault("TASK_QUEUE_ENABLE", "0")
    torch_npu = _import_extension()
    npu = torch_npu.npu
    if not npu.is_available():
        raise Unavailable("torch_npu finds no NPU; check `npu-smi info` and ASCEND_RT_VISIBLE_DEVICES.")
    index = device_index(session, npu.device_count())
    npu.set_device(index)

    _prepare_hccl(session)
    session.device_name = npu.get_device_name(index)
    session.versions["torch_npu"] = torch_npu.__version__
    if hasattr(npu.utils, "get_cann_version"):
        session.versions["CANN"] = (release := npu.utils.get_cann_version()) or "unknown"
        if release:  # empty before CANN 8.1
            session.versions["toolkit"] = f"CANN {release}"
    record_versions(session, _VERSIONS)
    session.refused_dtypes["float64"] = "Ascend kernels do not compute in float64"
    if not npu.is_bf16_supported():
        session.refused_dtypes["bfloat16"] = f"the {session.device_name} has no bfloat16"
    _pin_precision(npu, session)
    pin_internal_formats(session, allowed=family() in OLDER)  # each chip's default
    refuse_host_fallback(session)


def _prepare_hccl(session: Session) -> None:
    session.collectives = "hccl"
    if family() not in OLDER:  # those do not support the ranges
        # By default HCCL binds the same ports in every process, so two on one NPU collide.
        os.environ.setdefault("HCCL_NPU_SOCKET_PORT_RANGE", "auto")
        if "HCCL_IF_BASE_PORT" not in os.environ:  # the range would override it
            os.environ.setdefault("HCCL_HOST_SOCKET_PORT_RANGE", "auto")
    groups = session.groups
    # HCCL's error EJ0001 asks for a wait of 10 s after the last process was killed.
    groups.attempts, groups.retry_seconds = 3, 10.0
    # HCCL gives up on a connection after 140 s, and its error says more than our timeout would.
    groups.start_seconds, groups.probe_seconds = 180.0, 10.0
    groups.sends = family() is not Family.P310


def _import_extension() -> Any:
    try:
        return import_library("torch_npu")
    except Unavailable as error:
        if "shared object" in str(error):
            raise Unavailable(f"{str(error).rstrip('.')}; source CANN's set_env.sh first.") from error
        raise


def _pin_precision(npu: Any, session: Session) -> None:
    npu.matmul.allow_hf32 = False
    npu.conv.allow_hf32 = False
    if family() not in OLDER:  # those have kernels that exist only compiled just in time
        npu.set_compile_mode(jit_compile=False)
    session.precision |= {
        "matmul.allow_hf32": npu.matmul.allow_hf32,
        "conv.allow_hf32": npu.conv.allow_hf32,
        "jit_compile": not npu.is_jit_compile_false(),
        "inf_nan": npu.utils.is_support_inf_nan(),
        **{name: os.environ[name] for name in RECORDED_VARIABLES if name in os.environ},
    }
