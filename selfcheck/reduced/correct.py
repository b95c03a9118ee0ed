"""Kernels that use a reduced mode, and declare it."""

from functools import partial

from kconform.selfcheck import Catalogue

from ..every_op.kernels import CORRECT
from .kernels import cut_to_tf32, hopper_scaled_linear, rounded_to_tf32, with_narrow_factors

catalogue = Catalogue()

for op in (
    "attention",
    "ffn",
    "fused_moe",
    "gated_delta_rule",
    "linear",
    "paged_prefill",
    "sparse_indexer",
    "ssm_scan",
):
    catalogue.correct(op, "declares TF32, and cuts its factors off", dtypes=["float32"], reduced=["tf32"])(
        with_narrow_factors(CORRECT[op], cut_to_tf32)
    )
catalogue.correct("linear", "declares TF32, and rounds its factors", dtypes=["float32"], reduced=["tf32"])(
    with_narrow_factors(CORRECT["linear"], rounded_to_tf32)
)

for name, run in (("which move to float32 every 128 terms", 128), ("over all terms", None)):
    catalogue.correct("scaled_linear", f"declares 13-bit sums, {name}", reduced=["fp8_sums"])(
        partial(hopper_scaled_linear, run=run)
    )
