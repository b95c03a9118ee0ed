"""MindSpeed's variable-length pipeline exchange, over Megatron's transport."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

from .._shared.layouts import dense
from .._shared.vendor_library import require, takes
from .megatron_release import assume_known_megatron

EXCHANGE = "mindspeed.core.pipeline_parallel.variable_seq_length.communicate.communicate_impl"


def pipeline_exchange(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    group: dist.ProcessGroup,
    shape: Sequence[int] | None = None,
) -> tuple[Tensor | None, Tensor | None]:
    from megatron.core import parallel_state
    from megatron.core.pipeline_parallel.p2p_communication import _batched_p2p_ops, _p2p_ops

    from mindspeed.core.pipeline_parallel.variable_seq_length.communicate import communicate_impl

    rank, stages = dist.get_rank(group), dist.get_world_size(group)
    require(stages > 1, "a pipeline needs two stages: Megatron's transport cannot send to its own rank")
    assume_known_megatron()
    parallel_state.set_pipeline_model_parallel_world_size(stages)
    parallel_state.set_pipeline_model_parallel_rank(rank)
    config = SimpleNamespace(
        pipeline_dtype=dtype,
        variable_seq_lengths=shape is None,
        batch_p2p_comm=False,  # MindSpeed overrides True, so it has no batched form
        batch_p2p_sync=False,
        use_ring_exchange_p2p=False,
    )
    # From MindSpeed 2.2.0, the shapes have a transport of their own.
    for_shapes = {"original_batched_p2p_ops": _batched_p2p_ops, "original_p2p_ops": _p2p_ops}
    from_prev, from_next, _ = communicate_impl(
        tensor_send_next=dense(to_next),  # HCCL takes nothing else
        tensor_send_prev=dense(to_prev),
        recv_prev=recv_prev,
        recv_next=recv_next,
        tensor_shape=[0, 0, 0] if shape is None else list(shape),  # when variable, only its length counts
        config=config,
        get_pipeline_model_parallel_group=lambda: group,
        get_pipeline_model_parallel_next_rank=lambda: dist.get_global_rank(group, (rank + 1) % stages),
        get_pipeline_model_parallel_prev_rank=lambda: dist.get_global_rank(group, (rank - 1) % stages),
        batched_p2p_ops=_batched_p2p_ops,
        p2p_ops=_p2p_ops,
        **for_shapes if takes(communicate_impl, "original_p2p_ops") else {},
    )
    return from_prev, from_next
