"""DeepSpeed's rotary embedding, which has a path in plain torch and one through torchembed."""

from __future__ import annotations

import os
from typing import Any

from torch import Tensor

from kconform import Session, called

from . import triton_setup
from .vendor_library import import_library

FUNCTION = "deepspeed.sequence.layer.apply_rotary_pos_emb"


def import_layer(session: Session) -> Any:
    os.environ["DS_ACCELERATOR"] = session.device_type
    return import_library("deepspeed.sequence.layer")


def is_fused() -> bool:
    from deepspeed.sequence import layer

    return bool(getattr(layer, "_torchembed_available", False))


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    from deepspeed.sequence.layer import apply_rotary_pos_emb

    called(FUNCTION)
    # DeepSpeed hands over only tables that the whole batch shares.
    if is_fused() and len(cos) == 1:
        called("torchembed._triton.fused_rope_forward")
        triton_setup.limit_grid(x.shape[:3].numel(), x.numel())
    tables = [table.repeat(1, 1, 2).transpose(0, 1)[:, :, None] for table in (cos, sin)]
    turned: Tensor = apply_rotary_pos_emb(x.transpose(0, 1), *tables)
    # The plain path follows torch's type promotion, so float32 tables give a float32 result.
    return turned.transpose(0, 1).to(x.dtype)
