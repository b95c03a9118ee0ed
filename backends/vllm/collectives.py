"""vLLM's own all-reduce, which it prefers to NCCL's for small tensors on one host."""

from __future__ import annotations

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from kconform import called

from .._shared.vendor_library import require
from .._shared.vllm_releases import imported
from .base import kernel

_COMMUNICATOR = "vllm.distributed.device_communicators.custom_all_reduce.CustomAllreduce"


@functools.cache
def _communicator(group: dist.ProcessGroup, device: torch.device) -> Any:
    """It shares its buffers' handles through a group on the CPU."""
    return imported(_COMMUNICATOR)(
        dist.new_group(dist.get_process_group_ranks(group), backend="gloo"), device
    )


@kernel("all_reduce", calls="CustomAllreduce")
def all_reduce(x: Tensor, reduce: str, group: dist.ProcessGroup) -> Any:
    require(reduce == "sum", "vLLM's all-reduce only adds")
    communicator = _communicator(group, x.device)
    require(not communicator.disabled, "vLLM's all-reduce needs 2, 4, 6 or 8 GPUs that reach each other")
    called(f"{_COMMUNICATOR}.custom_all_reduce")
    total = communicator.custom_all_reduce(x.contiguous())
    require(total is not None, "vLLM's all-reduce takes whole 16-byte vectors, up to the size of its buffer")
    return total
