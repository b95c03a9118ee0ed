"""Huawei Ascend's newer decode kernel, the one that vllm-ascend serves with."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend

from ._shared.ascend.chips import function
from ._shared.ascend.fusion_attention import Window
from ._shared.ascend.paged_decode import decode_arguments
from ._shared.vendor_library import require

backend = Backend("npu_infer", "npu", description="torch_npu's fused inference attention on Huawei Ascend")


@backend.kernel("paged_attention", dtypes=["float16", "bfloat16"])
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
) -> Tensor:
    kernel = function("npu_fused_infer_attention_score")
    require(q.shape[-1] % 16 == 0, "npu_fused_infer_attention_score needs a head size that 16 divides")
    lengths = seq_lens.tolist()
    operands = q.flatten(1).unsqueeze(1), k_cache.flatten(2), v_cache.flatten(2)
    y: Tensor = kernel(
        *(each.contiguous() for each in operands),  # the manual allows nothing else
        block_table=block_table.contiguous(),
        actual_seq_lengths_kv=lengths,
        scale=scale,
        **decode_arguments(q, k_cache, block_table, lengths, window),
    )[0]
    return y.reshape(q.shape)
