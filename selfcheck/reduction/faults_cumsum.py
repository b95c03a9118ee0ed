"""Faults in cumsum: carries between tiles, narrow sums and the backward."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import in_blocks
from .._shared.common_faults import CommonFaults
from .._shared.planting import backward_only, with_values
from .._shared.tensors import INTEGERS, shape
from .._shared.types import HALVES, Change
from .kernels import CORRECT, cumsum

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
FLOATS = ("float32", *HALVES)


def scanning(name: str, scan: Change, dtypes: Sequence[str] = FLOATS, past: int = 0) -> None:
    def values(rows: Tensor) -> Tensor:
        return with_values(rows.cumsum(1), lambda y: scan(rows.detach()).to(y.dtype))

    catalogue.fault("cumsum", name, dtypes=dtypes, when=lambda case: shape(case)[case.dim] > past)(
        partial(cumsum, on_rows=values)
    )


def in_tiles(size: int, carried: Change, rows: Tensor) -> Tensor:
    """`carried` turns the tiles' totals into what each hands on to the next."""
    tiles = in_blocks(rows, size).cumsum(2)
    starts = F.pad(carried(tiles[..., -1]), (1, 0))[:, :-1]
    return (tiles + starts[..., None]).flatten(1)[:, : rows.shape[1]]


def narrow_carries(dtype: torch.dtype, totals: Tensor) -> Tensor:
    running = [torch.zeros(len(totals), dtype=dtype)]
    for total in totals.unbind(1):
        running.append((running[-1] + total).to(dtype))
    return torch.stack(running[1:], 1).float()


scanning("an element is left out of its own sum", lambda rows: rows.cumsum(1) - rows, (*FLOATS, *INTEGERS))
for size in (32, 1024, 8192):
    scanning(f"no sum is carried past {size} terms", partial(in_tiles, size, torch.zeros_like), past=size)
scanning("a tile hands on only its own total", partial(in_tiles, 2048, torch.clone), (*FLOATS, "int32"), 4096)
for name in HALVES:
    carries = partial(narrow_carries, getattr(torch, name))
    scanning(f"the carry is held in {name}", partial(in_tiles, 8, carries), [name], 512)
scanning("the sum is held in int32", lambda rows: rows.int().cumsum(1, dtype=torch.int32), INTEGERS[:2])
scanning(
    "the sum is held in 16 bits", lambda rows: rows.cumsum(1, dtype=torch.int16), ["int8", "uint8", "bool"]
)
scanning("the sum is held in float32", lambda rows: rows.float().cumsum(1), ["float64", *INTEGERS[:2]])
scanning(
    "a product with a triangle of ones lets an infinity spoil the sums before it",
    lambda rows: rows.cumsum(1) + F.pad(0 * rows[:, 1:], (0, 1)).flip(1).cumsum(1).flip(1),
)
catalogue.fault("cumsum", "the backward runs forward")(
    backward_only(cumsum, partial(cumsum, on_rows=lambda rows: rows.flip(1).cumsum(1).flip(1)))
)
catalogue.fault("cumsum", "the backward carries nothing past 1024 terms")(
    backward_only(cumsum, partial(cumsum, on_rows=partial(in_tiles, 1024, torch.zeros_like)))
)
common.grid_ends("cumsum", "d1", -1, 65535)
common.tail_unread("cumsum", "x", "d1", -1, 4096)
common.operand_through_float16("cumsum", "x")
common.result_through_bfloat16("cumsum")
common.stale_options("cumsum", "x", "dim")
