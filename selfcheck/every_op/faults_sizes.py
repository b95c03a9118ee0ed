"""Faults that only some sizes reach: long axes, tail tiles, and axes of one."""

from functools import partial
from typing import Any

import torch

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, given, gradient_of, unwritten_from, writing
from .kernels import CORRECT

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
_ROW_OPS = ("activation", "add_rms_norm", "layer_norm", "quantize", "rms_norm", "softmax")


# The op, the size, its axis in the result, and how far the launch grid reaches.
for op, size, axis, reach in (
    *((op, "seq", -2, 65535) for op in _ROW_OPS),
    *((op, "hidden", -1, 32768) for op in _ROW_OPS),
    ("attention", "batch", 0, 1024),
    ("attention", "heads", 1, 64),
    ("attention", "seq_q", 2, 8192),
    ("attention", "head_dim", 3, 128),
    ("attention_varlen", "seq_q", 0, 4096),
    ("attention_varlen", "head_dim", 2, 192),
    ("cross_entropy", "tokens", 0, 65535),
    ("ffn", "seq", 1, 16384),
    ("grouped_linear", "out_features", 1, 8192),
    ("linear", "out_features", -1, 65535),
    ("paged_attention", "batch", 0, 512),
    ("rope", "heads", 2, 128),
    ("rope", "seq", 1, 65535),
    ("rope_table", "tokens", 0, 65535),
    ("scaled_linear", "tokens", 0, 16384),
    ("self_attention", "seq", 0, 512),
):
    common.grid_ends(op, size, axis, reach)

catalogue.fault(
    "moe_topk",
    "nothing is written past 1024 tokens",
    when=over("tokens", 1024),
    report=GITHUB + "vllm-project/vllm-ascend/pull/11391",
)(writing(CORRECT["moe_topk"], partial(unwritten_from, 0, 1024)))

# The op, the operand, the size, its axis there, and the size past which a tiled path is taken.
for op, operand, size, axis, limit in (
    *((op, "x", "hidden", -1, 4096) for op in _ROW_OPS),
    ("attention", "v", "seq_k", 2, 2048),
    ("attention", "k", "head_dim", 3, 64),
    ("attention_varlen", "q", "head_dim", 2, 32),
    ("cross_entropy", "logits", "vocab", 1, 32768),
    ("ffn", "down_weight", "inter", 1, 1024),
    ("grouped_linear", "x", "in_features", 1, 512),
    ("kv_cache_write", "v", "head_dim", 2, 128),
    ("linear", "x", "in_features", -1, 4096),
    ("moe_topk", "logits", "experts", 1, 256),
    ("paged_attention", "q", "head_dim", 2, 64),
    ("scaled_linear", "weight", "in_features", 1, 1024),
    ("self_attention", "x", "hidden", 2, 512),
):
    common.tail_unread(op, operand, size, axis, limit)

for op, operand, size, axis, limit in (
    ("activation", "x", "hidden", -1, 1024),
    ("add_rms_norm", "residual", "seq", -2, 256),
    ("attention", "k", "seq_k", 2, 128),
    ("attention", "q", "seq_q", 2, 512),
    ("attention_varlen", "v", "heads", 1, 32),
    ("cross_entropy", "logits", "vocab", 1, 4096),
    ("ffn", "up_weight", "inter", 0, 256),
    ("layer_norm", "bias", "hidden", 0, 8192),
    ("linear", "weight", "out_features", 0, 1024),
    ("rope", "x", "seq", 1, 2048),
    ("softmax", "x", "hidden", -1, 2048),
):
    common.gradient_tail_unwritten(op, operand, size, axis, limit)


def _last_row_left_out(op: str, **arguments: Any) -> Any:
    """Of the weight's gradient."""
    results = CORRECT[op](**arguments)
    frozen = CORRECT[op](**{**arguments, "weight": arguments["weight"].detach()})
    y, other = (each[0] if isinstance(each, tuple) else each for each in (results, frozen))
    y = torch.cat([y.flatten(0, -2)[:-1], other.flatten(0, -2)[-1:]]).view(y.shape)
    return (y, *results[1:]) if isinstance(results, tuple) else y


for op in ("add_rms_norm", "layer_norm", "linear", "rms_norm"):
    catalogue.fault(op, "past 512 rows, the last is left out of grad weight", when=over("seq", 512))(
        partial(_last_row_left_out, op)
    )

for op, operand in (("linear", "weight"), ("grouped_linear", "weight"), ("rms_norm", "weight")):
    rows = "tokens" if op == "grouped_linear" else "seq"
    catalogue.fault(
        op,
        f"with no rows, grad {operand} is left unwritten",
        when=lambda case, rows=rows: getattr(case, rows) == 0,  # type: ignore[misc]
    )(gradient_of(CORRECT[op], operand, torch.empty_like))
for op, rows in (("linear", "seq"), ("scaled_linear", "tokens")):
    catalogue.fault(
        op,
        "the path for one row drops the bias",
        when=lambda case, rows=rows: getattr(case, rows) * vars(case).get("batch", 1) == 1,  # type: ignore[misc]
    )(given(CORRECT[op], lambda true: {"bias": None}))
for op, size, special in (
    ("rms_norm", "hidden", 7168),
    ("layer_norm", "hidden", 768),
    ("add_rms_norm", "hidden", 5120),
    ("activation", "hidden", 14336),
    ("rope", "head_dim", 96),
    ("attention", "head_dim", 80),
    ("paged_attention", "head_dim", 256),
):
    common.own_path_is_short(op, size, special)
