"""Faults in embedding, gather and index_add."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.memory import read_with
from .._shared.planting import GITHUB, Planter, gradient_of, misreading, with_values, writing
from .._shared.tensors import more_than, shape, through
from .._shared.types import HALVES
from .kernels import CORRECT, OPERANDS, Adder, embedding, gather, in_float32, in_own_dtype, turns

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
INDEX = {op: names.split()[-1] for op, names in OPERANDS.items()}
DATA = {"embedding": "weight", "gather": "x", "index_add": "source"}


def count(case: Any) -> int:
    """The indices of one line."""
    return int(case.shapes.get("count", math.prod(shape(case))))


def rows(case: Any) -> int:
    """What they choose from."""
    return int(case.shapes.get("vocab") or shape(case)[case.dim])


def axis(case: Any) -> int:
    return int(case.dim % len(shape(case)))


def as_if_dense(x: Tensor) -> Tensor:
    return read_with(x, torch.empty(x.shape, device="meta").stride())


def keeping(kept: Callable[[Tensor], Tensor]) -> Adder:
    """Only the terms that `kept` picks by their addresses are added."""
    return lambda start, places, terms: in_float32(start, places, terms * kept(places))


def _stored(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return start.index_put((places,), terms)


def _first_terms(most: int, places: Tensor) -> Tensor:
    return turns(places) < most


def _summed_in(dtype: torch.dtype, start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return start.to(dtype).index_add(0, places, terms.to(dtype)).to(start.dtype)


def _not_cleared(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return torch.empty_like(start).index_put((places,), in_float32(start, places, terms)[places])


def _last_is_zero(index: Tensor) -> Tensor:
    index = index.contiguous().clone()
    index.view(-1)[-1:] = 0
    return index


def _last_row_is_lost(places: Tensor) -> Tensor:
    return places != places.max() if len(places) else places.bool()


for op, kernel in CORRECT.items():
    fault, index, data = partial(catalogue.fault, op), INDEX[op], DATA[op]

    # The sums.
    fault(
        "of the terms for one address, only one arrives",
        report=GITHUB
        + ("tenstorrent/tt-metal/issues/6232" if op == "embedding" else "flagos-ai/FlagGems/pull/4670"),
    )(partial(kernel, add=keeping(partial(_first_terms, 1))))
    for most in (32, 1024):
        fault(f"an address takes {most} terms at most", when=more_than(count, most))(
            partial(kernel, add=keeping(partial(_first_terms, most)))
        )
    fault("past 3072 indices, repeats are lost", when=more_than(count, 3072))(
        partial(kernel, add=keeping(partial(_first_terms, 1)))
    )
    fault("the last segment of the sorted indices is lost", when=more_than(count, 1024))(
        partial(kernel, add=keeping(_last_row_is_lost))
    )
    fault("sums are kept in 16 bits", dtypes=HALVES, when=more_than(count, 2048))(
        partial(kernel, add=in_own_dtype)
    )
    fault("sums are kept in float32", dtypes=["float64"])(
        partial(kernel, add=partial(_summed_in, torch.float32))
    )
    fault("what no index names is left unwritten")(partial(kernel, add=_not_cleared))

    # The indices.
    for dtype, reach in ((torch.bfloat16, 256), (torch.float16, 2048)):
        fault(f"indices pass through {dtype}".replace("torch.", ""), when=more_than(rows, reach))(
            misreading(kernel, index, lambda ids, dtype=dtype: through(dtype)(ids).minimum(ids).clamp(min=0))  # type: ignore[misc]
        )
    fault("indices have 16 bits", when=more_than(rows, 65536))(
        misreading(kernel, index, lambda ids: ids % 65536)
    )
    for limit in (16, 256, 8192, 65535):
        fault(f"past {limit} indices, the last is read as 0", when=more_than(count, limit))(
            misreading(kernel, index, _last_is_zero)
        )

    # The data.
    fault("data passes through float32", dtypes=["float64", "int64", "int32"])(
        misreading(kernel, data, through(torch.float32))
    )
    fault("data passes through float64", dtypes=["int64"])(misreading(kernel, data, through(torch.float64)))
    fault("data passes through int32", dtypes=["int64"])(misreading(kernel, data, through(torch.int32)))
    common.operand_through_float16(op, data)
    common.gradient_through_float16(op, data)
    common.result_through_bfloat16(op)
    common.uncleared_gradient(op, data)


def _whole_vectors(y: Tensor) -> Tensor:
    return y.masked_fill(torch.arange(y.shape[-1]) >= y.shape[-1] // 16 * 16, 0) if y.dim() else y


for op in ("embedding", "gather"):
    catalogue.fault(op, "bytes are moved in whole vectors only", dtypes=["int8", "uint8", "bool"])(
        writing(CORRECT[op], _whole_vectors)
    )
    catalogue.fault(op, "as a product with one-hot rows, an infinity spreads")(
        writing(CORRECT[op], lambda y: y.where(y.isfinite(), torch.nan))
    )


def has_padding(case: Any) -> bool:
    return case.padding_idx is not None


def no_padding(true: Any) -> dict[str, None]:
    return {"padding_idx": None}


misled = partial(plant.misled, "embedding")
misled("the padding row gets a gradient", no_padding, when=has_padding)
misled("a padding_idx of 0 counts as none", no_padding, when=lambda case: case.padding_idx == 0)
misled("a padding_idx of -1 counts as none", no_padding, when=lambda case: case.padding_idx == -1)
misled("other negative padding_idx name no row", no_padding, when=lambda case: (case.padding_idx or 0) < -1)
misled("without a padding_idx, the last row is padding", lambda true: {"padding_idx": -1})
for limit, report in ((768, "28716"), (3072, "26302")):
    misled(
        f"past {limit} ids, the padding row gets a gradient",
        no_padding,
        when=lambda case, limit=limit: has_padding(case) and count(case) > limit,
        report=f"{GITHUB}pytorch/pytorch/issues/{report}",
    )
misled("in wide rows, padding gets a gradient", no_padding, when=lambda case: case.hidden > 1024)


@catalogue.fault("embedding", "padding is looked up as zeros", when=has_padding)
def _zero_padding(ids: Tensor, weight: Tensor, padding_idx: int) -> Tensor:
    return embedding(ids, weight, padding_idx) * (ids != padding_idx % len(weight))[..., None]


@catalogue.fault("embedding", "the gradient is divided by each id's count")
def _scaled_by_frequency(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Any:
    counts = ids.flatten().bincount(minlength=len(weight)).clamp(min=1)[:, None]
    return gradient_of(embedding, "weight", lambda dw: dw / counts)(
        ids=ids, weight=weight, padding_idx=padding_idx
    )


common.grid_ends("embedding", "hidden", -1, 8192)
common.tail_unread("embedding", "weight", "hidden", -1, 1024)
common.gradient_tail_unwritten("embedding", "weight", "hidden", -1, 128)
common.own_path_is_short("embedding", "hidden", 128)
common.stale_options("embedding", "ids", "padding_idx")


def with_index_shape(true: Any) -> dict[str, Tensor]:
    """x, as if it were as large as the index on every axis but dim."""
    sizes = list(true.index.shape)
    sizes[true.dim] = true.x.shape[true.dim]
    strides = torch.empty(sizes, device="meta").stride()
    return {"x": read_with(true.x, strides)}


def is_shorter(case: Any) -> bool:
    return case.shorter != "none" and len(shape(case)) > 1


def by_rows(case: Any) -> bool:
    return bool(case.layouts.get("index") == "expanded_last")


misled = partial(plant.misled, "gather")
misled("x has the index's strides", with_index_shape, when=is_shorter)
misled(
    "an index of one column is taken for an expanded one",
    with_index_shape,
    when=lambda case: case.shorter == "to_one" and len(shape(case)) == 2 and axis(case) == 0,
    report=GITHUB + "pytorch/pytorch/pull/99709",
)
misled(
    "an index that is expanded along its last axis is taken for one of whole rows",
    lambda true: {"index": true.index[:, :1].expand_as(true.index)},
    when=lambda case: by_rows(case) and len(shape(case)) > 2 and axis(case) == 0,
    report=GITHUB + "pytorch/pytorch/issues/129093",
)
misled(
    "with one whole row for each batch entry, all read the first entry",
    lambda true: {"x": with_values(true.x, lambda x: x[:1].expand_as(x))},
    when=lambda case: by_rows(case) and axis(case) == 1 and case.count == 1,
    dtypes=["float32", *HALVES, "float64"],
    report=GITHUB + "pytorch/pytorch/issues/151978",
)
misled(
    "the copy of whole rows takes them to be adjacent",
    lambda true: {"x": as_if_dense(true.x)},
    when=lambda case: by_rows(case) and "x" in case.layouts,
)
plant.backward_misled(
    "gather",
    "the backward reads an expanded index as dense",
    lambda true: {"index": as_if_dense(true.index)},
    when=by_rows,
    report=GITHUB + "flagos-ai/FlagGems/issues/6448",
)


@catalogue.fault("gather", "the index may be no longer than x", when=lambda case: case.count > rows(case) > 1)
def _no_longer(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return gather(x, dim, index.index_select(dim, torch.arange(index.shape[dim]) % x.shape[dim]))


fault = partial(catalogue.fault, "index_add")
fault("the terms replace x")(partial(CORRECT["index_add"], add=_stored))
fault("sums saturate", dtypes=["int8", "uint8"])(
    partial(
        CORRECT["index_add"],
        add=lambda start, places, terms: (
            in_float32(start.long(), places, terms.long())
            .clamp(torch.iinfo(start.dtype).min, torch.iinfo(start.dtype).max)
            .to(start.dtype)
        ),
    )
)
fault("sums of bool are exclusive", dtypes=["bool"])(
    partial(
        CORRECT["index_add"],
        add=lambda start, places, terms: in_float32(start.long(), places, terms.long()) % 2 == 1,
    )
)
fault(
    "along a middle dim, sums are kept in 16 bits",
    dtypes=HALVES,
    when=lambda case: case.count > 2048 and 0 < axis(case) < len(shape(case)) - 1,
)(partial(CORRECT["index_add"], add=in_own_dtype))
misled = partial(plant.misled, "index_add")
misled("the indices are sorted without their terms", lambda true: {"index": true.index.sort().values})
misled(
    "past 8192 indices, the source starts again",
    lambda true: {"source": true.source.index_select(true.dim, torch.arange(len(true.index)) % 8192)},
    when=more_than(count, 8192),
    report=GITHUB + "numpy/numpy/issues/23457",
)
plant.backward_misled(
    "index_add", "grad source is read in order", lambda true: {"index": true.index.sort().values}
)

for op in ("gather", "index_add"):
    for name in OPERANDS[op].split():
        for place, on_axis in (
            ("the first", lambda case: axis(case) == 0),
            ("a later", lambda case: axis(case) > 0),
        ):
            catalogue.fault(
                op,
                f"along {place} dim, the strides of {name} are ignored",
                when=lambda case, name=name, on_axis=on_axis: name in case.layouts and on_axis(case),  # type: ignore[misc]
            )(misreading(CORRECT[op], name, as_if_dense))
    catalogue.fault(
        op, "past rank 4, the first two axes are swapped", when=lambda case: len(shape(case)) > 4
    )(writing(CORRECT[op], lambda y: y.transpose(0, 1).reshape(y.shape)))
    common.stale_options(op, "x", "dim")
