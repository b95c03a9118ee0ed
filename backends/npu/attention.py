"""Training attention: npu_fusion_attention, and its second version for ALiBi and biases."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import assume, conversion

from .._shared.ascend import fusion_attention
from .._shared.ascend.chips import function
from .._shared.ascend.fusion_attention import Masking, Window
from .._shared.vendor_library import require

MAX_HEAD_SIZE = 768
BIAS_AFTER_SCALING, SLOPES = 0, 2  # pse_type; the first version can only add a bias before scaling
REPAIR_BLIND_ROWS = 2  # inner_precise

Result = Tensor | tuple[Tensor, Tensor]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    queries, keys = q.shape[2], k.shape[2]
    require(alibi_slopes is None or bias is None, "fusion attention takes ALiBi slopes or a bias, not both")
    masking = fusion_attention.dense(q, k, causal, window, mask)
    if bias is not None:
        require(
            masking.mode != fusion_attention.CAUSAL_MODE or queries <= keys,
            "npu_fusion_attention_v2 is causal only with no more queries than keys",
        )
        # A bias may be shared by the batch or by the queries, but not by both, nor by heads.
        rows = 1 if bias.shape[0] == len(q) and bias.shape[2] == 1 else queries
        pse = bias.expand(-1, q.shape[1], rows, keys)
        return _fused(q, k, v, "BNSD", scale, masking, pse, BIAS_AFTER_SCALING, sinks, return_lse)
    if alibi_slopes is not None:
        fusion_attention.check_alibi([(queries, keys)])
    return _fused(q, k, v, "BNSD", scale, masking, alibi_slopes, SLOPES, sinks, return_lse)


def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    masking = fusion_attention.packed(cu_seqlens_q, cu_seqlens_k, causal, window, alibi_slopes is not None)
    ends = {"actual_seq_qlen": cu_seqlens_q.tolist()[1:], "actual_seq_kvlen": cu_seqlens_k.tolist()[1:]}
    return _fused(q, k, v, "TND", scale, masking, alibi_slopes, SLOPES, sinks, return_lse, **ends)


def _fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    layout: str,
    scale: float,
    masking: Masking,
    pse: Tensor | None,
    pse_type: int,
    sinks: Tensor | None,
    return_lse: bool,
    **options: Any,
) -> Result:
    if pse is None:
        name = "npu_fusion_attention"
        options |= {"pre_tockens": masking.before, "next_tockens": masking.after}  # Huawei's spelling
    else:
        name = "npu_fusion_attention_v2"
        options |= {"pre_tokens": masking.before, "next_tokens": masking.after}
        options |= {"pse": pse, "pse_type": pse_type}
    if return_lse and layout == "TND":
        options["softmax_layout"] = "TND"  # otherwise the statistics have that shape, but not that order
    if sinks is not None:
        options["sink"] = sinks
    # A release that has the first of these has the second.
    kernel = function(name, needs=next((each for each in ("sink", "softmax_layout") if each in options), ""))
    fusion_attention.check_heads(q, v, MAX_HEAD_SIZE)
    if masking.blind_rows:
        require(not return_lse, "fusion attention states no statistics for a query that sees no key")
        assume("with inner_precise=2, a query that sees no key gives zeros")
        options["inner_precise"] = REPAIR_BLIND_ROWS
    outputs: tuple[Tensor, ...] = kernel(
        q, k, v, q.shape[1], layout, scale=scale, atten_mask=masking.mask, sparse_mode=masking.mode, **options
    )
    y, peak, total = outputs[:3]
    if not return_lse:
        return y
    if sinks is not None:
        assume("fusion attention counts the sink in its softmax statistics")
    with conversion():  # it keeps the logarithm as two parts, each eight times over
        return y, (peak[..., 0] + total[..., 0].log()).detach()
