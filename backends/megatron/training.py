"""Megatron's tensor-parallel layers: the head with its loss, and the projection that ends a block."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.distributed import ProcessGroup
from torch.func import functional_call

from . import layers
from .config import transformer_config


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor, ignore_index: int) -> Any:
    from megatron.core import parallel_state
    from megatron.core.fusions.fused_cross_entropy import fused_vocab_parallel_cross_entropy

    # Logits are [seq, batch, vocab]. There is no ignored index: callers take a masked mean.
    logits, counted = layers.linear(x[:, None], weight, None), target != ignore_index
    group = parallel_state.get_tensor_model_parallel_group()
    return fused_vocab_parallel_cross_entropy(logits, target[:, None], group)[counted].mean()


def linear_reduce_scatter(x: Tensor, weight: Tensor, group: ProcessGroup) -> Any:
    from megatron.core.tensor_parallel import RowParallelLinear

    ranks = group.size()
    config = transformer_config(
        x.dtype, ranks, heads=ranks, tensor_model_parallel_size=ranks, sequence_parallel=ranks > 1
    )
    layer = RowParallelLinear(
        weight.shape[1] * ranks,
        len(weight),
        config=config,
        init_method=None,
        bias=False,
        input_is_parallel=True,
        skip_bias_add=False,
        tp_group=group,
    )
    return functional_call(layer, {"weight": weight}, (x,))[0]
