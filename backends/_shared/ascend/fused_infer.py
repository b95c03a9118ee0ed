"""npu_fused_infer_attention_score, called as vllm-ascend calls it, in a graph too.

It takes its lengths as lists on the host. `read_lengths` is the `prepare` of every adapter that calls it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kconform import assume

from ..vendor_library import require
from .chips import function
from .fusion_attention import BAND_MODE, CAUSAL_MODE, Window, compressed_mask
from .graphs import GraphTask, is_capturing
from .paged_decode import check_cache, check_group

NAME = "npu_fused_infer_attention_score"
# Only the second version takes sinks, and it renames these.
_IN_V2 = {
    "actual_seq_lengths": "actual_seq_qlen",
    "actual_seq_lengths_kv": "actual_seq_kvlen",
    "num_heads": "num_query_heads",
    "scale": "softmax_scale",
    "softmax_lse_flag": "return_softmax_lse",
}
PACKED_HEAD_SIZES = (64, 128, 256)
MAX_SEQUENCES = 4096

Result = Tensor | tuple[Tensor, Tensor]


@dataclass
class Step:
    seq_lens: Tensor | None = None
    key_counts: list[int] = field(default_factory=list)
    query_ends: list[int] = field(default_factory=list)
    captured: GraphTask | None = None


step = Step()


def read_lengths(seq_lens: Tensor, cu_seqlens_q: Tensor | None = None) -> None:
    # We hold the last call's tensor, so only a replay of that call can have its address.
    if step.seq_lens is None or step.seq_lens.data_ptr() != seq_lens.data_ptr() or not len(seq_lens):
        step.captured = None
    step.seq_lens, step.key_counts = seq_lens, seq_lens.tolist()
    step.query_ends = list(range(1, len(seq_lens) + 1)) if cu_seqlens_q is None else cu_seqlens_q.tolist()[1:]
    if step.captured:
        step.captured.update()


def packed_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    scale: float,
    window: Window,
    sinks: Tensor | None,
    return_lse: bool,
) -> Result:
    """Causal attention of q [T,H,D] in the TND layout."""
    head_size, kv_heads = q.shape[2], k_cache.shape[2]
    require(head_size in PACKED_HEAD_SIZES, "the TND layout takes head sizes of 64, 128 and 256")
    if head_size == 256 or (head_size == 64 and kv_heads != q.shape[1]):
        assume(f"the TND layout takes a head size of {head_size} here, as vllm-ascend expects")
    check_group(q, k_cache)
    options = packed_arguments(q, k_cache, block_table, window)
    options |= {"atten_mask": compressed_mask(q.device), "sparse_mode": CAUSAL_MODE}
    if window is not None and window[0] != -1:
        assume("the TND layout keeps a window for single queries too, as vllm-ascend expects")
        options |= {"sparse_mode": BAND_MODE, "pre_tokens": window[0], "next_tokens": 0}
    if sinks is not None:
        require(
            q.dtype == torch.bfloat16 and head_size <= 128, "sinks need bfloat16, and heads up to 128 wide"
        )
        if return_lse:
            assume(f"{NAME}_v2 counts the sink in its lse")
        options["learnable_sink"] = sinks.bfloat16().contiguous()
    return attend(q, k_cache.flatten(2), v_cache.flatten(2), q.shape, scale, return_lse, options)


def packed_arguments(q: Tensor, k_cache: Tensor, block_table: Tensor, window: Window) -> dict[str, Any]:
    require(len(block_table) <= MAX_SEQUENCES, f"the TND layout packs at most {MAX_SEQUENCES} sequences")
    check_cache(q, k_cache, step.key_counts, window, max_block=1024)
    return {
        "input_layout": "TND",
        "block_table": block_table.contiguous(),
        "block_size": k_cache.shape[1],
        "num_heads": q.shape[1],
        "num_key_value_heads": k_cache.shape[2],
    }


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    shape: torch.Size,
    scale: float,
    return_lse: bool,
    options: dict[str, Any],
) -> Result:
    """The result has q's shape in the kernel, and `shape` here."""
    is_v2, is_packed = "learnable_sink" in options, options["input_layout"] == "TND"
    name = NAME + "_v2" * is_v2
    kernel = function(name, needs="learnable_sink" if is_v2 else "query_rope" * ("query_rope" in options))
    operands = [each.contiguous() for each in (q, k, v)]  # the manual allows nothing else

    def keywords() -> dict[str, Any]:
        given = options | {"scale": scale, "softmax_lse_flag": return_lse}
        given["actual_seq_lengths_kv"] = step.key_counts  # with a block table, these are not running totals
        if is_packed:
            given["actual_seq_lengths"] = step.query_ends
        return {_IN_V2.get(key, key) if is_v2 else key: each for key, each in given.items()}

    if is_capturing():
        import torch_npu

        require(q.numel(), "an empty batch leaves nothing to capture")
        workspace = getattr(torch_npu, f"_{name}_get_max_workspace")(*operands, **keywords())
        lse_shape = (*shape[:2], 1) if is_packed else (*shape[:2], 1, 1)
        y, lse = q.new_empty(q.shape), q.new_empty(lse_shape if return_lse else 1, dtype=torch.float32)
        step.captured = GraphTask(
            lambda: kernel.out(*operands, **keywords(), workspace=workspace, out=[y, lse])
        )
    else:
        y, lse = kernel(*operands, **keywords())
    return (y.view(shape), lse.view(shape[:2])) if return_lse else y.view(shape)
