"""DeepSpeed as it runs where torchembed is not installed."""

from __future__ import annotations

from kconform import Backend, Session

from . import _deepspeed

backend = Backend(
    "deepspeed_unfused", description="DeepSpeed's rotary embedding in plain torch", libraries=["deepspeed"]
)
backend.kernel("rope")(_deepspeed.rope)


@backend.setup
def load(session: Session) -> None:
    layer = _deepspeed.import_layer(session)
    if _deepspeed.is_fused():
        layer._torchembed_available = False
        session.patches.append("deepspeed.sequence.layer._torchembed_available is False")
