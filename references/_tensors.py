"""How a case of a general op states a shape of any rank, and its dims.

The sizes d0 to d5 are the axes, in order. The shape ends with the last size that is not 1, unless `rank`
says otherwise: {d0: 4, d2: 7} is [4, 1, 7], with rank 4 it is [4, 1, 7, 1], and rank 0 gives a 0-d tensor.
"""

from __future__ import annotations

import itertools

from kconform.contract import CaseSettings, Choice, Integer, Size

AXES = tuple(f"d{axis}" for axis in range(6))
DTYPES = ("float32", "float16", "bfloat16", "float64", "int64", "int32", "int8", "uint8", "bool")

SHAPES = dict.fromkeys(AXES, Size(1, minimum=0, common=(32, 128, 1024)))
RANK = Integer(None, minimum=0, maximum=len(AXES))
DIM = Integer(-1, minimum=-len(AXES), maximum=len(AXES) - 1)
"""As torch takes it: a negative one counts from the end."""

_SETS = ("_".join(names) for count in range(len(AXES)) for names in itertools.combinations(AXES, count + 1))
DIMS = Choice(("last", "all", *_SETS), "last")
"""Several axes by their names, such as d0_d2."""
SPELLING = Choice(("ascending", "descending", "negative", "mixed"), "ascending")
"""How a kernel is told those axes. Of three, d0_d2 is (0, 2), (2, 0), (-3, -1) or (-1, 0)."""


def shape(case: CaseSettings) -> tuple[int, ...]:
    sizes = tuple(getattr(case, name) for name in AXES)
    used = max((axis + 1 for axis, size in enumerate(sizes) if size != 1), default=1)
    return sizes[: used if case.rank is None else case.rank]


def resized(sizes: tuple[int, ...], dim: int, length: int) -> tuple[int, ...]:
    """That shape, with another length along `dim`."""
    return tuple(length if axis == dim % len(sizes) else size for axis, size in enumerate(sizes))


def axes(case: CaseSettings) -> tuple[int, ...]:
    """The axes that the option `dims` names, ascending. As in torch, a 0-d tensor has the axis 0."""
    every = range(max(1, len(shape(case))))
    if case.dims in ("last", "all"):
        return tuple(every if case.dims == "all" else every[-1:])
    return tuple(map(AXES.index, case.dims.split("_")))


def dims(case: CaseSettings) -> tuple[int, ...]:
    """Those axes in the case's `spelling`."""
    rank, named = max(1, len(shape(case))), axes(case)
    return {
        "ascending": named,
        "descending": named[::-1],
        "negative": tuple(axis - rank for axis in named),
        "mixed": (named[-1] - rank, *named[:-1]),
    }[case.spelling]


def misfit(case: CaseSettings, *used_dims: int) -> str | None:
    """Why the sizes, the rank and those dims do not go together: for an op's constraint."""
    rank = len(shape(case))
    for name in AXES[rank:]:
        if getattr(case, name) != 1:
            return f"a tensor of rank {rank} has no axis {name}"
    for dim in used_dims:
        if not -max(1, rank) <= dim < max(1, rank):
            return f"a tensor of rank {rank} has no dim {dim}"
    return None


def uncopyable(case: CaseSettings, has_rows: bool) -> str | None:
    """`has_rows` says that each slice along the first axis gives a slice of the result."""
    return None if has_rows or case.copies == 1 else "copies need a first axis that the op leaves alone"
