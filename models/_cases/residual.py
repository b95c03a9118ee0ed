"""What stands between a model's layers: norms, sums, and the exchanges between ranks."""

from __future__ import annotations

from .._decoder import Decoder
from .._schemes import ByRow
from .vocabulary import rows_on_a_rank
from .writer import SEQUENCES, Writer


def norms_and_sums(write: Writer, model: Decoder) -> None:
    norm, sizes = model.norm, {"hidden": model.hidden}
    write.norm("", model.hidden, norm)
    if norm.centred:
        write.elementwise("binary", "add", "residual", model.hidden)
    else:
        write.by_sequence(
            "add_rms_norm", "", sizes, params={"eps": norm.eps, "weight_offset": norm.weight_offset}
        )
    if model.has_multipliers:
        write.elementwise("binary", "mul", "multiplier", model.hidden, b_along="scalar")
    if not (norm.centred or norm.weight_offset):
        schemes = (each for part in ("attention", "mlp") for each in model.quantization.schemes.get(part, ()))
        if codes := [each.codes for each in schemes if isinstance(each, ByRow)]:
            write.by_sequence("add_rms_norm_quantize", "", sizes, params={"eps": norm.eps, "to": codes})


def collectives(write: Writer, model: Decoder) -> None:
    plan, norm, steady = write.plan, model.norm, {"steady": True}
    sizes = {"ranks": plan.ranks, "hidden": model.hidden}
    write.by_token("all_reduce", "", sizes, "rows", params=steady)
    if not norm.centred:
        params = {**steady, "eps": norm.eps, "weight_offset": norm.weight_offset}
        write.by_token("all_reduce_rms_norm", "", sizes, "rows", params=params)
    sizes = {"ranks": plan.ranks, "rows": SEQUENCES, "hidden": rows_on_a_rank(model, plan)}
    plan.add("all_gather", "logits_decode", sizes, params=steady)
