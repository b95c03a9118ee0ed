"""Which Ascend chip this is, and which of torch_npu's functions exist on it."""

from __future__ import annotations

import re
from enum import Enum
from typing import Any

import torch

from kconform import assume, called

from ..vendor_library import require


class Family(Enum):
    FIRST = "the first-generation 910"
    P310 = "the 310P"
    B310 = "the 310B"
    A2 = "Atlas A2"
    A3 = "Atlas A3"
    A950 = "the 950"
    UNKNOWN = "an unknown chip"


# A bare "Ascend910B" is a first-generation chip; an A2 has a digit after the B.
_NAMES = {
    Family.FIRST: r"910(Pro|Premium)?[AB]$",
    Family.P310: r"310P",
    Family.B310: r"310B",
    Family.A2: r"910B\d",
    Family.A3: r"910_93",
    Family.A950: r"950|910_95",
}
OLDER = (Family.FIRST, Family.P310, Family.B310)
NEWER = (Family.A950, Family.UNKNOWN)

# A2 and A3 have every function but these.
_FROM_THE_950 = {"npu_dynamic_mx_quant", "npu_fused_causal_conv1d"}
# Those that Huawei also lists for older chips.
_ON_OLDER = {
    "npu_add_rms_norm": {Family.P310},
    "npu_geglu": {Family.P310},
    "npu_gelu": {Family.FIRST, Family.P310},
    "npu_grouped_matmul": {Family.P310},
    "npu_incre_flash_attention": {Family.P310},
    "npu_rms_norm": {Family.FIRST, Family.P310},
    "npu_rotary_mul": {Family.FIRST, Family.P310},
    "npu_scaled_masked_softmax": {Family.FIRST, Family.P310},
}


def family_of(device_name: str) -> Family:
    for candidate, pattern in _NAMES.items():
        if re.match(f"Ascend(?:{pattern})", device_name):
            return candidate
    return Family.UNKNOWN


def family() -> Family:
    import torch_npu

    return family_of(torch_npu.npu.get_device_name(torch_npu.npu.current_device()))


def require_chip(name: str) -> None:
    chip = family()
    require(chip not in OLDER or chip in _ON_OLDER.get(name, ()), f"{name} is not available on {chip.value}")
    if name in _FROM_THE_950:
        require(chip in NEWER, f"{name} is not available on {chip.value}")
    elif chip in NEWER:
        assume(f"{name} exists on {chip.value}, with the limits that it has on Atlas A2")


def require_codes(dtype: torch.dtype) -> None:
    chip = family()
    require(dtype == torch.int8 or chip in NEWER, f"{chip.value} has no float8 or float4")


def has(name: str, argument: str) -> bool:
    """Whether this release has that function, with that argument."""
    op = getattr(torch.ops.npu, name, None)
    return op is not None and any(each.name == argument for each in op.default._schema.arguments)


def function(name: str, *, needs: str = "") -> Any:
    """torch_npu's function of that name. `needs` is an argument that early releases lack."""
    import torch_npu

    called(f"torch_npu.{name}")
    require_chip(name)
    release = f"torch_npu {torch_npu.__version__}"
    require(hasattr(torch_npu, name), f"{release} has no {name}")
    require(not needs or has(name, needs), f"{name} has no {needs} in {release}")
    return getattr(torch_npu, name)
