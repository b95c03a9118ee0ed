"""Megatron's exchange between pipeline stages."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from .._shared.layouts import dense
from .._shared.vendor_library import require

EXCHANGE = "megatron.core P2PCommunicator._communicate"


def pipeline_exchange(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    group: dist.ProcessGroup,
    shape: Sequence[int] | None = None,
    *,
    batched: bool = True,
) -> tuple[Tensor | None, Tensor | None]:
    from megatron.core import ModelParallelConfig
    from megatron.core.pipeline_parallel.p2p_communication import P2PCommunicator

    require(group.size() > 1 or not (recv_prev or recv_next), "a stage cannot send to its own rank")
    config = ModelParallelConfig(
        pipeline_dtype=dtype, variable_seq_lengths=shape is None, batch_p2p_comm=batched
    )
    # Each of the public methods is this call, for one choice of directions.
    from_prev, from_next, _ = P2PCommunicator(group, config)._communicate(
        tensor_send_next=dense(to_next),  # torch.distributed sends nothing else
        tensor_send_prev=dense(to_prev),
        recv_prev=recv_prev,
        recv_next=recv_next,
        tensor_shape=shape or (0, 0, 0),  # must be given, and is ignored when lengths vary
    )
    return from_prev, from_next
