"""Correct routing and quantisation."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _experts
from ._arithmetic import EXACT, STYLES

catalogue = Catalogue()

for name, ops in STYLES.items():
    for op in ("moe_topk", "scaled_linear"):
        catalogue.correct(op, name, plain=ops is EXACT)(partial(getattr(_experts, op), ops=ops))
    if name != "sequential sums":
        catalogue.correct("quantize", name, plain=ops is EXACT)(partial(_experts.quantize, ops=ops))


@catalogue.correct("moe_topk", "chosen on the logits, worst first, ties to the last")
def _on_logits(logits: Tensor, k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    wide = logits.float()
    ids = wide.argsort(dim=-1, stable=True)[:, -k:]
    return wide.gather(1, ids).softmax(-1) if renormalize else wide.softmax(-1).gather(1, ids), ids


@catalogue.correct("quantize", "multiplied by the inverse scale, ties away from zero")
def _by_inverse(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    peak, largest = x.float().abs().amax(-1, keepdim=True), _experts.largest_code(to)
    scaled = x.float() * (largest / peak).nan_to_num(posinf=0)
    if to == torch.int8:
        scaled = (scaled.abs() + 0.5).floor().copysign(scaled)
    return _experts.encode(scaled, to), peak[..., 0] * (1 / largest)


@catalogue.correct("scaled_linear", "exact sums, bias added to the stored product")
def _exact_sums(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None,
) -> Tensor:
    y = ((x.double() @ weight.double().T).float() * weight_scale * x_scale[:, None]).to(out_dtype)
    return y if bias is None else y + bias
