"""torchembed's Triton rotary kernels. Its `RotaryEmbedding` takes them only on CUDA: call them directly."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Backend, Session, Unsupported, called

from ._shared import triton_setup
from ._shared.vendor_library import import_library

backend = Backend("torchembed", description="torchembed's Triton rotary kernels", libraries=["torchembed"])


@backend.setup
def load(session: Session) -> None:
    triton_setup.start(session)
    import_library("torchembed._triton")


@backend.kernel("rope")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    triton_setup.limit_grid(x.shape[:3].numel(), x.numel())
    rotate = _rotate_neighbours if interleaved else _rotate_halves
    # The kernels turn every channel that they are given, by one table for the whole batch.
    width = 2 * cos.shape[-1]
    turning = x[..., :width]
    if len(cos) == 1:
        turned = rotate(turning, cos[0], sin[0])
    else:
        turned = rotate(turning.flatten(0, 1)[None], cos.flatten(0, 1), sin.flatten(0, 1))
        turned = turned.reshape(turning.shape)
    return turned if width == x.shape[-1] else torch.cat([turned, x[..., width:]], dim=-1)


def _rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    from torchembed._triton import fused_rope_forward

    called("torchembed._triton.fused_rope_forward")
    q = x.transpose(1, 2)
    no_keys = q.new_empty(0, *q.shape[1:])
    turned: Tensor = fused_rope_forward(q, no_keys, cos.repeat(1, 2), sin.repeat(1, 2))[0]
    return turned.transpose(1, 2)


def _rotate_neighbours(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    from torchembed import _triton as kernels

    if not hasattr(kernels, "fused_rope_bshd_apply"):
        raise Unsupported("torchembed pairs neighbouring channels from 0.3.2 on")
    called("torchembed._triton.fused_rope_bshd_apply")
    turned: Tensor = kernels.fused_rope_bshd_apply(x, cos, sin)
    return turned
