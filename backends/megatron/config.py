"""The configuration that Megatron's layers are built from."""

from __future__ import annotations

from typing import Any

import torch


def transformer_config(dtype: torch.dtype, hidden_size: int = 1, heads: int = 1, **options: object) -> Any:
    """A layer's own parameters stay untouched on the host: each call swaps in the case's tensors."""
    from megatron.core.transformer import TransformerConfig

    return TransformerConfig(
        num_layers=1,
        hidden_size=hidden_size,
        num_attention_heads=heads,
        params_dtype=dtype,
        fp16=dtype == torch.float16,
        bf16=dtype == torch.bfloat16,
        attention_dropout=0.0,
        hidden_dropout=0.0,
        use_cpu_initialization=True,
        perform_initialization=False,
        transformer_impl="local",
        **options,
    )
