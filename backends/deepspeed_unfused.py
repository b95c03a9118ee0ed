"""DeepSpeed as it runs where torchembed is not installed."""

from __future__ import annotations

from kconform import Backend, Session

from ._shared import deepspeed_rope

backend = Backend(
    "deepspeed_unfused", description="DeepSpeed's rotary embedding in plain torch", libraries=["deepspeed"]
)
backend.kernel("rope")(deepspeed_rope.rope)


@backend.setup
def load(session: Session) -> None:
    layer = deepspeed_rope.import_layer(session)
    if deepspeed_rope.is_fused():
        layer._torchembed_available = False
        session.patches.append("deepspeed.sequence.layer._torchembed_available is False")
