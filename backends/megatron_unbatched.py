"""Megatron's pipeline exchange with each transfer started on its own, as overlapped schedules need."""

from __future__ import annotations

from functools import partial

from kconform import Backend

from .megatron.pipeline import EXCHANGE, pipeline_exchange

backend = Backend(
    "megatron_unbatched", extends="megatron", inherit=[], description="Megatron Core's unbatched exchange"
)
backend.kernel("pipeline_exchange", calls=f"{EXCHANGE}, unbatched")(partial(pipeline_exchange, batched=False))
