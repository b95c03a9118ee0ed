"""DeepSpeed as it runs where torchembed is not installed."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend, Session

from ._shared import deepspeed_rope

backend = Backend(
    "deepspeed_unfused", description="DeepSpeed's layers in plain torch", libraries=["deepspeed"]
)
backend.kernel("rope")(deepspeed_rope.rope)


@backend.setup
def load(session: Session) -> None:
    layer = deepspeed_rope.import_layer(session)
    if deepspeed_rope.is_fused():
        layer._torchembed_available = False
        session.patches.append("deepspeed.sequence.layer._torchembed_available is False")


@backend.kernel(
    "merge_attention",
    dtypes=["float16", "bfloat16", "float32"],
    calls="deepspeed.sequence.fpdt_layer.update_out_and_lse",
    composed=True,
)
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    from deepspeed.sequence.fpdt_layer import update_out_and_lse

    # It takes a part's lse head first, and keeps the running result in float32.
    first = update_out_and_lse(None, None, out_a[None], lse_a.T[None])
    out, lse = update_out_and_lse(*first, out_b[None], lse_b.T[None])
    return out[0].to(out_a.dtype), lse[0, ..., 0]
