"""Megatron's other rotary function, which its decoding path calls with ready-made tables."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend, Session, Unsupported

backend = Backend(
    "megatron_cos_sin", extends="megatron", inherit=[], description="Megatron Core's rotary from tables"
)


@backend.setup
def record_path(session: Session) -> None:
    from megatron.core.models.common.embeddings import rope_utils

    session.precision["megatron rotary uses flash-attn"] = rope_utils.apply_rotary_emb_flash is not None


@backend.kernel("rope", backward=False, calls="megatron.core apply_rotary_pos_emb_with_cos_sin")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    from megatron.core.models.common.embeddings.rope_utils import apply_rotary_pos_emb_with_cos_sin

    if len(cos) != 1:
        raise Unsupported("the whole batch must share one table")
    turned: Tensor = apply_rotary_pos_emb_with_cos_sin(x.transpose(0, 1), cos[0], sin[0], interleaved)
    return turned.transpose(0, 1)
