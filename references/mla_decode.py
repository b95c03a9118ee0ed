from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Flag, Op, Rows, Size

from . import _landmarks as landmarks
from . import _latent_attention as latent
from . import _pages as paging
from . import _work
from ._attention import Result
from ._attention_inputs import lse_dtype, ragged_lengths
from ._latent_attention import attend_rows
from .rounding import latent_attention as rounding
from .rounding.substitution import with_steps

op = Op(
    "mla_decode",
    family="serving_attention",
    shapes={
        "batch": Rows(longest=777),
        # Of the longest sequence.
        "seq": Size(longest=33000),
        **latent.SHAPES,
        "block": Size(16, longest=256, common=(32, 128)),
    },
    params={
        **latent.PARAMS,
        "return_lse": Flag(),
        # edges: on and around the edges of pages and tiles. empty: some are 0, as in a padded batch.
        # A length counts its query, so that goes beyond the contract, and no standard case asks for it.
        "lengths": Choice(("ragged", "equal", "edges", "empty"), "ragged"),
        **paging.PARAMS,
    },
    outputs=("y", "lse"),
    optional_outputs={"lse": "return_lse"},
    output_dtypes=lse_dtype,
    nonfinite=("lse",),
    rowwise=("q", "block_table", "seq_lens"),
    scratch=lambda case: case.batch * (case.seq + case.block) * (case.heads + latent.width(case)),
)
op.constraint(latent.rows_overflow)


def _lengths(case: CaseSettings) -> Tensor:
    stream = case.stream("lengths")
    if case.lengths == "edges":
        return paging.edge_lengths(case.batch, case.seq, case.block)[stream.permutation(case.batch)]
    lengths = ragged_lengths(stream, case.batch, case.seq)
    lengths[2::7] = (lengths[2::7] + -lengths[2::7] % case.block).clamp_max(case.seq)
    if case.lengths == "equal":
        lengths[:] = case.seq
    elif case.lengths == "empty":
        lengths[::2] = 0
    elif case.pages == "shared":
        # So that some pages are common to all.
        lengths = lengths.clamp_min(case.seq // 2)
    return lengths


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    pages = paging.Pages(case, case.batch, case.seq, lambda: _lengths(case))

    def marked() -> Tensor:
        lengths = pages.lengths()
        last_page = (lengths - 1) // case.block * case.block
        return pages.slots(lambda position: landmarks.of_sequences(position, lengths, last_page))

    q, cache = latent.queries_and_rows(case, case.batch, pages.pool, marked, case.seq)
    return {
        "q": q,
        "cache": paging.nan_outside(lambda: pages.slots(lambda position: position >= 0), cache),
        "block_table": pages.block_table(),
        "seq_lens": pages.seq_lens(),
        "scale": latent.scale(case),
        "v_dim": case.v_dim,
        "return_lse": case.return_lse,
    }


@op.reference
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Result:
    table, key = paging.within_lengths(block_table, seq_lens, cache.shape[1])
    return attend_rows(q, cache[table].flatten(1, 2), key < seq_lens[:, None], scale, v_dim, return_lse)


op.rounding(with_steps(mla_decode, attend_rows=rounding.attend_rows))
op.work(_work.mla_decode)
