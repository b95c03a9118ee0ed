"""The loss of a causal language model."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .base import backend


@backend.kernel(
    "linear_cross_entropy",
    dtypes=["float16", "bfloat16", "float32"],
    calls="transformers.loss.loss_utils.ForCausalLMLoss",
    composed=True,
)
def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor, ignore_index: int) -> Any:
    from transformers.loss.loss_utils import ForCausalLMLoss

    # A model's head is a plain linear layer. Its labels are one ahead, unless they come as `shift_labels`.
    return ForCausalLMLoss(
        F.linear(x, weight), None, len(weight), ignore_index=ignore_index, shift_labels=target
    )
