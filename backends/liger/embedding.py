"""Liger's experimental embedding layer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

MODULE = "liger_kernel.transformers.experimental.embedding"
MAX_INTERPRETED_PROGRAMS = 80
_LARGEST_TILE = 128


@backend.kernel("embedding", dtypes=DTYPES, calls=f"{MODULE}.LigerEmbedding")
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Any:
    vocab, hidden = weight.shape
    tile = min(hidden, _LARGEST_TILE)
    programs = -(-ids.numel() // tile) * -(-hidden // tile)
    triton_setup.limit_grid(programs, programs * tile * tile, MAX_INTERPRETED_PROGRAMS)
    with torch.device("meta"):
        layer = import_library(MODULE).LigerEmbedding(vocab, hidden, padding_idx)
    return torch.func.functional_call(layer, {"weight": weight}, (ids,))
