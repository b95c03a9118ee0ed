"""torch's memory-efficient attention kernel, forced."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from kconform import Backend

from ._shared.flash_attention import Longest
from ._shared.forced_sdpa import add_attention
from ._shared.gradients import before_backward
from ._shared.layouts import aligned, unit_last_stride
from ._shared.vendor_library import require

backend = Backend("cuda_efficient", "cuda", description="torch's memory-efficient attention, forced")

DTYPES = ("float16", "bfloat16", "float32")
NO_MASK, CAUSAL_FROM_BOTTOM_RIGHT = 0, 2

add_attention(backend, SDPBackend.EFFICIENT_ATTENTION, DTYPES)
longest = Longest()


def measure(cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, causal: bool) -> None:
    queries, keys = cu_seqlens_q.diff(), cu_seqlens_k.diff()
    require(len(queries) and (queries * keys > 0).all(), "torch gives its fused kernels no empty sequence")
    require(not causal or (queries <= keys).all(), "the causal kernel takes no more queries than keys")
    longest.measure(cu_seqlens_q, cu_seqlens_k)


@backend.kernel(
    "attention_varlen", dtypes=DTYPES, calls="torch.ops.aten._efficient_attention_forward", prepare=measure
)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    v_dim: int | None = None,
) -> Tensor:
    """The op behind scaled_dot_product_attention on nested tensors."""
    if (group := q.shape[1] // k.shape[1]) > 1:  # the kernel shares no KV head
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    require(
        all(each.shape[2] * q.element_size() % 16 == 0 for each in (q, v)), "a head must fill 16-byte vectors"
    )
    y, *_ = torch.ops.aten._efficient_attention_forward(
        *(aligned(each)[None] for each in (q, k, v)),
        None,
        unit_last_stride(cu_seqlens_q),
        unit_last_stride(cu_seqlens_k),
        longest.q,
        longest.k,
        0.0,
        CAUSAL_FROM_BOTTOM_RIGHT if causal else NO_MASK,
        q.requires_grad,
        scale=scale,
    )
    return before_backward(y, aligned)[0]
