"""The order in which Blackwell's tensor cores read the scales of blocks."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import conversion


@conversion()
def tiled(scales: Tensor) -> Tensor:
    """One-byte scales [rows, blocks] in tiles of 128 by 4. The shape is theirs, padded to whole tiles."""
    padded = F.pad(scales.view(torch.uint8), (0, -scales.shape[1] % 4, 0, -len(scales) % 128))
    rows, blocks = padded.shape
    # A tile has 32 lines. Each holds the four scales of rows r, r + 32, r + 64 and r + 96.
    tiles = padded.reshape(rows // 128, 4, 32, blocks // 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.contiguous().view(rows, blocks).view(scales.dtype)
