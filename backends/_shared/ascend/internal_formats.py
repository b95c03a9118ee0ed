"""Ascend's own memory formats. FRACTAL_NZ is the tiled one, in which weights are served."""

from __future__ import annotations

from torch import Tensor

from kconform import Session

FRACTAL_NZ = 29


def pin_internal_formats(session: Session, allowed: bool) -> None:
    import torch_npu

    torch_npu.npu.config.allow_internal_format = allowed
    # That attribute cannot be read.
    session.precision["allow_internal_format"] = (
        torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"enable"
    )


def fractal_nz(weight: Tensor) -> Tensor:
    import torch_npu

    tiled: Tensor = torch_npu.npu_format_cast(weight.contiguous(), FRACTAL_NZ)
    if torch_npu.get_npu_format(tiled) != FRACTAL_NZ:  # it only warns, once
        raise RuntimeError("npu_format_cast left the weight in the plain format")
    return tiled
