from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Normal, Op, Operand, Rows, Size, Stream
from kconform.contract.distributions import Distribution

from ._norms import EPS, unit_rms
from ._rotation import rotate, tables

op = Op(
    "qk_norm_rope",
    family="serving_attention",
    shapes={
        "tokens": Rows(),
        "heads": Size(longest=256),
        "kv_heads": Size("heads", divides="heads", longest=256),
        "head_dim": Size(minimum=2, multiple=2, longest=1160, common=(80, 96, 128, 192)),
        "rotary_dim": Size("head_dim", minimum=2, multiple=2, at_most="head_dim", longest=256),
    },
    params={"eps": EPS, "interleaved": Flag()},
    outputs=("q", "k", "v"),
    rowwise=("qkv", "cos", "sin"),
)


@dataclass(frozen=True)
class _Heads(Operand):
    """Data in which a distribution's special rows are single heads, since each head is a row to the norm."""

    head_dim: int

    def make(self, stream: Stream, profile: Distribution) -> Tensor:
        tokens, width = self.shape
        return Data((tokens, width // self.head_dim, self.head_dim)).make(stream, profile).flatten(1)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "qkv": _Heads((case.tokens, (case.heads + 2 * case.kv_heads) * case.head_dim), case.head_dim),
        "q_weight": Normal((case.head_dim,)),
        "k_weight": Normal((case.head_dim,)),
        **tables(case, (case.tokens, case.rotary_dim // 2)),
        "heads": case.heads,
        "kv_heads": case.kv_heads,
        "eps": case.eps,
        "interleaved": case.interleaved,
    }


@op.reference
def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
    interleaved: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    counts = [heads, kv_heads, kv_heads]
    q, k, v = qkv.unflatten(1, (sum(counts), len(q_weight))).split_with_sizes(counts, 1)
    q, k = unit_rms(q, eps) * q_weight, unit_rms(k, eps) * k_weight
    return rotate(q, cos, sin, interleaved), rotate(k, cos, sin, interleaved), v
