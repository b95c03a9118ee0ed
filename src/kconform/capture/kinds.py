"""Sorting ATen ops: those that compute nothing, those that only move values, and those with no one answer."""

from __future__ import annotations

import torch

from kconform.capture.schema import Named, Schema
from kconform.noise.rules import EXACT

RANDOM = "its result is random"
UNINITIALISED = "its result is uninitialised memory"
_NOT_UNIQUE = "its result is not unique: it has signs or pivots of the kernel's choosing"
_BEYOND_ARGUMENTS = "its result depends on more than its arguments' values"

_METADATA = frozenset(
    """_unsafe_view _reshape_alias unsafe_split unsafe_split_with_sizes set resize resize_as _resize_output
    record_stream as_strided lift lift_fresh alias detach _efficientzerotensor _pin_memory _lazy_clone
    """.split()  # noqa: SIM905
)
_MOVING = (EXACT - {"arange"}) | frozenset(
    """embedding index_copy index_fill masked_select masked_scatter take slice_scatter select_scatter
    diagonal_scatter diag_embed diagonal_backward reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle
    im2col floor ceil trunc hardtanh hardtanh_backward threshold nan_to_num histc unique_dim
    unique_consecutive _unsafe_index rot90 block_diag fmax fmin copysign split_with_sizes_copy
    _foreach_copy _foreach_zero _foreach_neg _foreach_abs _foreach_maximum _foreach_minimum _foreach_max
    """.split()  # noqa: SIM905
)
_PUTTING = ("index_put", "_index_put_impl", "_unsafe_index_put", "put")
_REASONS = {
    name: reason
    for reason, names in {
        UNINITIALISED: "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
        _NOT_UNIQUE: """_linalg_svd _linalg_eigh linalg_eig linalg_eigvals linalg_qr geqrf linalg_lu
            linalg_lu_factor_ex linalg_ldl_factor_ex _linalg_det _linalg_slogdet _linalg_solve_ex""",
        _BEYOND_ARGUMENTS: "as_strided_copy as_strided_scatter from_file",
    }.items()
    for name in names.split()
}


def computes_nothing(schema: Schema) -> bool:
    is_about_memory = schema.base in _METADATA or torch.Tag.inplace_view in schema.op.tags
    return is_about_memory or not schema.gives_tensors


def only_moves(schema: Schema, named: Named) -> bool:
    """Whether it moves, selects or casts values, so that its result must be exact."""
    if schema.base in _PUTTING:
        return not named.get("accumulate")
    if schema.base in ("abs", "sgn", "_foreach_abs"):
        return not (isinstance(named["self"], torch.Tensor) and named["self"].is_complex())
    return schema.base in _MOVING and "reduce" not in named


def may_overflow(schema: Schema) -> bool:
    return schema.base in ("_to_copy", "copy") or not (schema.base in _MOVING or schema.base in _PUTTING)


def is_random(schema: Schema) -> bool:
    """With some arguments, at least."""
    return torch.Tag.nondeterministic_seeded in schema.op.tags or "generator" in schema.names


def refusal(schema: Schema, named: Named) -> str | None:
    """Why no reference can say what this call must give."""
    if not is_random(schema):
        return _REASONS.get(schema.base)
    given = {**schema.defaults, **named}
    is_off = given.get("dropout_p", given.get("dropout")) == 0
    return None if is_off or False in (given.get("train"), given.get("training")) else RANDOM
